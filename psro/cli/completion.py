"""`completion`: Tab in a shell. Typer's own scripts break a word at its `=`.

What a parameter takes is told by its metavar, so a new command needs nothing added here.
"""

import glob
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from psro import catalogue
from psro.catalogue import Setting
from psro.cli.parts import listed
from psro.errors import InputError, unknown

# Where psro has nothing to offer, each falls back on the shell's own file names.
SCRIPTS = {
    "bash": """\
_psro() {
    local word line=${COMP_LINE:0:COMP_POINT}
    local whole=${line##* }
    COMPREPLY=()
    # Bash replaces only $2, which starts after the last = or colon.
    while read -r word; do
        [[ $word == *[=./] ]] || word+=" "
        COMPREPLY+=("${word:${#whole}-${#2}}")
    done < <(psro completion bash --line "$line" 2>/dev/null)
    ((${#COMPREPLY[@]})) && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _psro psro""",
    "zsh": """\
_psro() {
    local -a found
    found=(${(f)"$(psro completion zsh --line "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
    if (($#found)); then
        compadd -Q -S '' -- ${(M)found:#*[=./]}
        compadd -Q -- ${found:#*[=./]}
    else
        compset -P '*='
        _files
    fi
}
compdef _psro psro""",
    "fish": """\
function __psro
    psro completion fish --line (commandline -cp) 2>/dev/null | string match -r '.+'
    and return
    set -l word (string match -r '^(.*=|)(.*)' -- (commandline -ct))
    printf '%s\\n' $word[2](__fish_complete_path $word[3])
end
complete -c psro -f -a '(__psro)'""",
}
ROLE_OPTIONS = {"solver": ("metasolver", "table"), "method": ("rating", "table", "bootstrap")}


def completion(
    ctx: typer.Context,
    shell: Annotated[str, typer.Argument(metavar="bash|zsh|fish", help="Your shell.")],
    line: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Print the script with which Tab completes commands, configs, keys and names.

    Examples:
      eval "$(psro completion bash)"     # in ~/.bashrc
      eval "$(psro completion zsh)"      # in ~/.zshrc, after compinit
      psro completion fish | source      # in ~/.config/fish/config.fish
    """
    if shell not in SCRIPTS:
        raise unknown("shell", shell, SCRIPTS)
    for text in [SCRIPTS[shell]] if line is None else complete(ctx.find_root().command, line):
        print(text)


def complete(group: Any, line: str) -> list[str]:
    """The words that the last one of `line` may become."""
    try:
        _, *words, word = shlex.split(f"{line}\0")  # the mark keeps a last word that is empty
    except ValueError:  # inside quotes
        return []
    word = word[:-1]
    if not words:
        found: Iterable[str] = [*group.commands, "--help"]
    elif command := group.commands.get(words[0]):
        found = _in_command(command, words[1:], word)
    else:
        found = ()
    return sorted({text for text in found if text.startswith(word)})


def _in_command(command: Any, words: Sequence[str], word: str) -> Iterable[str]:
    shown = [p for p in command.params if not p.hidden]
    arguments = [p for p in shown if p.param_type_name == "argument"]
    flags = {x: p for p in shown if p not in arguments for x in (*p.opts, *p.secondary_opts)}
    options = {p.name: p.default for p in flags.values()}
    given: list[str] = []
    waiting = None  # an option whose value comes next
    for text in words:
        flag, equals, value = text.partition("=")
        if waiting:
            options[waiting.name], waiting = text, None
        elif flag not in flags:
            given.append(text)
        elif equals:
            options[flags[flag].name] = value
        elif not flags[flag].is_flag:
            waiting = flags[flag]
    if not waiting and word.startswith("-"):
        return [*flags, "--help"]
    many = [p for p in arguments if p.nargs == -1]
    if not (parameter := waiting or next(iter(arguments[len(given) :] or many), None)):
        return ()
    metavar = parameter.metavar or ""
    if waiting and waiting.name in ROLE_OPTIONS:
        return catalogue.roles()[ROLE_OPTIONS[waiting.name][0]]
    if "=" in metavar:
        return _settings(command.name, arguments[0].metavar, given, options, word)
    if metavar == "CONFIG":
        # With none of them in sight the shell offers files, and quotes them too.
        names = [name for name in catalogue.configs() if name.startswith(word)]
        files = glob.glob(f"{glob.escape(word)}*.y*ml") + glob.glob(f"{glob.escape(word)}*/")
        return names and names + [file for file in files if shlex.quote(file) == file]
    if metavar == "GAME":
        return catalogue.roles()["env"]
    if command.name == "list":
        groups = listed()
        return (
            groups.get(given[0], ()) if given else {*groups}.union(*groups.values() if word else ())
        )
    return metavar.split("|") if "|" in metavar else ()


def _settings(
    command: str, first: str, given: Sequence[str], options: Mapping[str, Any], word: str
) -> Iterable[str]:
    """`first` is the metavar of the command's first argument."""
    for option, (role, *others) in ROLE_OPTIONS.items():
        if option in options:
            shared = {key: x for of in others for key, x in catalogue.keys(of).items()}
            return _setting(shared | catalogue.settings(role, options[option]), {}, word)
    if not given:
        return ()
    if first == "GAME":
        return _setting(catalogue.settings("env", given[0]), {}, word)
    keys = catalogue.keys()
    if command == "eval":
        keys = {key: keys[key] for key in ("oracle", "seed", "held_out")}
    elif first != "CONFIG" and command != "resume":
        return ()
    source = given[0] if first == "CONFIG" else Path(given[0], "config.yaml")
    return _setting(keys, _so_far(source, given[1:]) if "." in word else {}, word)


def _so_far(source: str | Path, words: Sequence[str]) -> Mapping[str, Any]:
    """The config that the line has made, whose names say which settings there are."""
    from psro import config

    layers = []
    with suppress(InputError):
        layers.append(config.read(source))
    with suppress(InputError):
        layers.append(config.parse_overrides(words))
    return config.merge(*layers)


def _setting(keys: Mapping[str, Setting], values: Any, word: str) -> Iterable[str]:
    dotted, equals, value = word.partition("=")
    *path, last = dotted.split(".")
    for part in path:
        setting, values = keys.get(part, {}), values.get(part)
        values = values if isinstance(values, Mapping) else {"name": values}
        name = values.get("name") or catalogue.unnamed(setting)
        keys = setting.get("properties") or catalogue.settings(setting.get("role", ""), name)
    if equals:  # after any others in a list, or in a sweep
        before = word.removesuffix(re.split(r"[,[]", value)[-1])
        return [before + choice for choice in catalogue.choices(keys.get(last, {}))]
    return [
        dotted.removesuffix(last) + key + end
        for key, setting in keys.items()
        for end in ("." if "properties" in setting else "=." if "role" in setting else "=")
    ]
