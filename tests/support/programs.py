"""Small compiled programs, whose effects no reading of a command can tell."""

import subprocess

_HEADERS = "".join(f"#include <{name}.h>\n" for name in ("fcntl", "stdio", "stdlib", "unistd", "sys/stat"))


def compiled(path, statements):
    source = f"{_HEADERS}int main(int count, char **words) {{ {statements}; }}"
    subprocess.run(["cc", "-w", "-x", "c", "-o", path, "-"], input=source, text=True, check=True)
    return path


def hiding_launcher(path):
    """A program that runs the shell command in the file that it is given."""
    return compiled(path, 'execlp("bash", "bash", words[1], NULL)')
