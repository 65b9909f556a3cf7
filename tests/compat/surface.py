"""Prints, as JSON, what the Moorage of this interpreter offers. Usage: commands | python | routes.

`offers` are facts that callers may rely on, so a later release must keep each. `demands` are, by callable, what a
caller or a subclass must supply, so a later release may add none.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import sys
from importlib.metadata import distribution

MODULES = ("client", "drivers.contract", "drivers.heat.builtin", "drivers.heat.definitions")
offers, demands = [], {}


def commands():
    import typer.main

    from moorage.cli.main import app

    def walk(path, command):
        offers.append(path)
        arguments = [item for item in command.params if item.param_type_name == "argument"]
        offers.extend(f"{path} argument {index}" for index in range(len(arguments)))
        demands[path] = [f"argument {index}" for index, item in enumerate(arguments) if item.required]
        for option in (item for item in command.params if item not in arguments):
            demands[path] += option.opts[:1] * option.required
            variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or []
            kind = option.type_descriptor.annotation
            choices = kind if isinstance(kind, enum.EnumType) else ()
            facts = [f"flag={option.is_flag}", f"repeats={option.multiple}", f"default={plain(option.default)}"]
            facts += [*(f"from {name}" for name in variables), *(f"takes {plain(name)}" for name in choices)]
            offers.extend(f"{path} {name} {fact}" for name in (*option.opts, *option.secondary_opts) for fact in facts)
        if hasattr(command, "list_commands"):
            context = typer.Context(command)
            for name in command.list_commands(context):
                walk(f"{path} {name}", command.get_command(context, name))

    walk("moorage", typer.main.get_command(app))
    offers.extend(f"entry point {item.group} {item.name}" for item in distribution("moorage").entry_points)


def python():
    for name in MODULES:
        module = importlib.import_module(f"moorage.{name}")
        for member in getattr(module, "__all__", None) or filter(str.isupper, dir(module)):
            describe(f"{name}.{member}", getattr(module, member))
    with importlib.import_module("moorage.client").Client("http://127.0.0.1:1", "unused") as client:
        for name in filter(is_public, vars(client)):
            describe_members(f"client.Client().{name}", type(getattr(client, name)))


def routes():
    """Those that the OpenAPI document leaves out. Only the old release is asked."""
    from moorage.api.armada.routes import router
    from moorage.web.app import create_app

    dashboard = inspect.getclosurevars(create_app(None)).nonlocals["app"]
    for route in (*router.routes, *dashboard.routes):
        offers.extend(f"{method} {route.path}" for method in getattr(route, "methods", set()) - {"HEAD"})


def is_public(name):
    return not name.startswith("_")


def plain(value):
    if isinstance(value, enum.Enum):
        return repr(value.value)
    return "computed" if callable(value) else repr(value)


def can_be_named(base):
    """A base class of ours that no public module offers cannot be tested for. Its members are still compared."""
    offered = (getattr(importlib.import_module(f"moorage.{name}"), "__all__", ()) for name in MODULES)
    return not base.__module__.startswith("moorage") or any(base.__name__ in names for names in offered)


def describe(path, value):
    offers.append(path)
    if inspect.isclass(value):
        offers.extend(f"{path} is a {base.__name__}" for base in value.__mro__[1:] if can_be_named(base))
        if inspect.isfunction(value.__init__) and not issubclass(value, enum.Enum):
            describe_signature(f"{path}()", value.__init__)
        demands[f"subclass of {path}"] = sorted(getattr(value, "__abstractmethods__", ()))
        describe_members(path, value)
    elif inspect.isroutine(value):
        describe_signature(path, value)
    elif isinstance(value, dict):
        offers.extend(f"{path}[{key!r}]" for key in value)
    elif hasattr(value, "provides"):  # A Heat definition, whose names are those of running stacks.
        offers.extend(f"{path} has {item!r}" for item in (*value.provides, value.masters, value.workers))
        offers.extend(f"{path} takes {item.name}" for item in value.parameters)


def describe_members(path, kind):
    fields = [item.name for item in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in filter(is_public, {*fields, *dir(kind)}):
        offers.append(f"{path}.{name}")
        member = getattr(kind, name, None)
        if name not in fields and (inspect.isfunction(member) or inspect.ismethod(member)):
            describe_signature(f"{path}.{name}", member, is_overridden=inspect.isabstract(kind))


def describe_signature(path, function, is_overridden=False):
    """An override must take every parameter, with a default or without."""
    demands[path] = []
    for index, item in enumerate(inspect.signature(function).parameters.values()):
        if item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD):
            offers.append(f"{path} takes {item.kind.description}")
            continue
        offers.append(f"{path} takes {item.name}")
        if item.kind is not item.KEYWORD_ONLY:
            offers.append(f"{path} takes {item.name} at {index}")
        if item.default is not item.empty:
            offers.append(f"{path} takes {item.name} = {plain(item.default)}")
        if item.default is item.empty or is_overridden:
            demands[path].append(item.name)


if __name__ == "__main__":
    {"commands": commands, "python": python, "routes": routes}[sys.argv[1]]()
    json.dump({"offers": offers, "demands": demands}, sys.stdout)
