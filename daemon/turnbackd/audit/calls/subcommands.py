"""Tables of programs, and of their subcommands that have one kind of effect."""

from fnmatch import fnmatchcase

from turnbackd.shell.model import Command
from turnbackd.shell.options import after_subcommand, only_asks


class Subcommands:
    """Each keyword is a program, with `_` for `-`. Its value lists forms, separated by `;`.

    A form is a subcommand as `after_subcommand` takes it, then any options of which one spelling must be
    there: "compose down -v|--volumes". An option that must be absent starts with `!`. The empty form is
    any use.
    """

    def __init__(self, effect: str, **programs: str) -> None:
        self._effect = effect
        self._forms = {name.replace("_", "-"): forms.split(";") for name, forms in programs.items()}

    def describe(self, command: Command) -> str | None:
        """A sentence about the command, if it is in the table."""
        command = as_script(command)
        forms = self._forms.get(_ALIASES.get(command.program, command.program))
        if not forms or only_asks(command.args):
            return None
        given = {word.partition("=")[0] for word in command.args if word.startswith("-")}
        given |= {f"-{letter}" for word in given if word[1:2] != "-" and len(word) < 5 for letter in word[1:]}
        for form in forms:
            steps = form.split()
            needed = [step.split("|") for step in steps if step.startswith("-")]
            barred = [name for step in steps if step.startswith("!") for name in step[1:].split("|")]
            if any(given.isdisjoint(spellings) for spellings in needed) or not given.isdisjoint(barred):
                continue
            rest = after_subcommand(command.args, " ".join(step for step in steps if step[0] not in "-!"))
            if rest is not None:
                # Only the words that the form names: an option's value may be a password.
                named = [choice for step in steps for choice in step.split("|") if choice[0].isalnum()]
                before = command.args[: len(command.args) - len(rest)]
                spoken = [word for word in before if any(fnmatchcase(word, choice) for choice in named)]
                return f"`{' '.join([command.program, *spoken[-3:]])}` {self._effect}"
        return None


def as_script(command: Command) -> Command:
    """`python manage.py flush` is a use of `manage.py`."""
    if command.program not in ("python", "php", "ruby", "node") or not command.args:
        return command
    script, *args = command.args
    return Command(script.rpartition("/")[2], script, args, command.location)


_ALIASES = {
    "tofu": "terraform",
    "terragrunt": "terraform",
    "oc": "kubectl",
    "k": "kubectl",
    "podman": "docker",
    "nerdctl": "docker",
    "flyctl": "fly",
    "sls": "serverless",
    "mvnw": "mvn",
    "gradlew": "gradle",
    "rake": "rails",
    "aws-cdk": "cdk",
    "firebase-tools": "firebase",
    "netlify-cli": "netlify",
    "sequelize-cli": "sequelize",
    "apt-get": "apt",
    "django-admin": "manage.py",
    "django": "manage.py",
}
