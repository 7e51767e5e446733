"""Turn a module's validated parameters into the options that its operation takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar, get_type_hints

from .._engine.entry import Operation
from .._engine.phases import Phases
from .._engine.run import Run

Params: TypeAlias = Mapping[str, Any]
Options = TypeVar("Options")
First = TypeVar("First")
Result = TypeVar("Result")


def build(options_class: type[Options], params: Params) -> Options:
    """Fill each field from the parameter of its name, and each group likewise. An unset one keeps its default."""
    values: dict[str, Any] = {}
    for name, field_type in get_type_hints(options_class).items():
        if isinstance(field_type, type) and is_dataclass(field_type):
            values[name] = build(field_type, params)
        elif params.get(name) is not None:
            values[name] = params[name]
    return options_class(**values)


@dataclass(frozen=True)
class Typed(Generic[First, Options, Result]):
    """Lets the runner call a function that takes an operation's options, with a module's parameters."""

    options_class: type[Options]
    function: Callable[[First, Options], Result]

    def __call__(self, first: First, params: Params) -> Result:
        return self.function(first, build(self.options_class, params))


def first_links(links: Mapping[str, Typed[Run, Any, Result]], params: Params) -> list[Callable[[Run], Result]]:
    """Return the links whose option is set. Each gets the later link's options, which that option holds."""
    return [partial(link, params={**params, **params[name]}) for name, link in links.items() if params[name]]


def finishers(
    workflows: Mapping[str, Typed[Run, Any, Phases[Any]]], params: Params
) -> dict[str, Callable[[Run, Operation], Phases[object]]]:
    """Return, by module name, a function that runs the workflow again with an operation's stored arguments."""
    return {module: partial(_run_again, workflow, params) for module, workflow in workflows.items()}


def _run_again(
    workflow: Typed[Run, Any, Phases[Any]], params: Params, run: Run, operation: Operation
) -> Phases[object]:
    # This run gives what the journal lacks, such as credentials, but never its own selection.
    return workflow(run, {**params, "namespaces": None, "snapshot_name": None, **operation.arguments})
