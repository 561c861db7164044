"""Lays out `--help` in groups, with examples. typer groups only through rich, which loads slowly.

A command's docstring is its summary, then any more to say, then its examples: lines after "$ ".
"""

from collections import defaultdict
from inspect import cleandoc
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

PROMPT = "$ "


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [str(it.metavar) for it in self.params if isinstance(it, TyperArgument)]
        return ["[OPTIONS]", *arguments]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, [], ctx, formatter)


class Program(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, list(self.commands.values()), ctx, formatter)


def examples_of(command: Any) -> list[str]:
    return cleandoc(command.help).split(f"\n{PROMPT}")[1:]


def _write_help(command: Any, subcommands: list[Any], context: Any, page: Any) -> None:
    command.format_usage(context, page)
    page.write_paragraph()
    page.write_text(cleandoc(command.help).partition(f"\n{PROMPT}")[0])
    groups = defaultdict(list)
    for each in subcommands:
        groups[each.rich_help_panel].append((each.name, each.help.partition("\n")[0]))
    for each in command.params:
        usual = "Arguments" if isinstance(each, TyperArgument) else "Options"
        groups[each.rich_help_panel or usual].append(_row_for(each))
    for title in sorted(groups, key=lambda it: it != "Arguments"):
        with page.section(title):
            page.write_dl(groups[title])
    with page.section("Examples"):
        page.write("".join(f"  {example}\n" for example in examples_of(command)))


def _row_for(parameter: Any) -> tuple[str, str]:
    if isinstance(parameter, TyperArgument):
        return str(parameter.metavar), parameter.help or ""
    spelling = f"{', '.join(sorted(parameter.opts, key=len))} {parameter.metavar or ''}".strip()
    default = f"[default: {parameter.default}]" if parameter.default else ""
    return (
        spelling,
        f"{parameter.help or ''} {'[required]' if parameter.required else default}".strip(),
    )
