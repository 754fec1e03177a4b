"""Corrections to the help that Typer prints."""

from typing import Any

from typer.core import TyperArgument, TyperOption


def hide_python_types() -> None:
    """Show no type beside a flag or an argument, where `<bool>` and `<list[str]>` would look like a value to give.

    Typer has no setting for this. Its earlier releases, which show neither, never call the methods set here.
    """

    def of_option(option: Any, ctx: Any) -> str | None:
        return None if option.is_flag else option.metavar or option.display_type(ctx)

    TyperOption.display_type_rich = of_option  # type: ignore[method-assign,assignment]
    TyperArgument.display_type_rich = lambda argument, ctx: None  # type: ignore[method-assign,assignment]
