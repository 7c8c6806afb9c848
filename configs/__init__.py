"""The built-in configs, as YAML files addressed by name."""
