"""The `nextword` command. Each module declares some commands, calls a task and prints."""
