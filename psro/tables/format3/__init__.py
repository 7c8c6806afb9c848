"""The table reader of formats 1 to 3, frozen, so that their runs keep the games they trained on.

They store a copy of the file and not its payoffs. This reader accepted that file, so it checks
nothing. It misreads many tables, and must never change.
"""
