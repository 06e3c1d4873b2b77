"""The registry of embedders, encoders, heads and decoders. It imports no torch.

A name resolves to a built-in component, to one that the running program registered, or to an entry point of an
installed package. A model directory stores only such names, so loading one never imports a module that it chooses.
"""

import inspect
import logging
import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar

import msgspec

from seqtag.core.errors import SeqtagError, suggest_choice

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "seqtag.components"

Factory = Callable[..., Any]
_Factory = TypeVar("_Factory", bound=Factory)

# Like entry points, these are imported on first use, because most of them need torch.
_BUILT_IN = {
    "embedder": {
        "scratch": "embedders.word:CompositeWordEmbedder",
        "vectors": "embedders.word:CompositeWordEmbedder",
        "subword": "embedders.word:CompositeWordEmbedder",
        "contextual": "embedders.contextual:ContextualEmbedder",
        "transformer": "embedders.transformer:TransformerEmbedder",
        "numbers": "embedders.number:NumberEmbedder",
    },
    "encoder": {"recurrent": "encoders.recurrent:RecurrentEncoder"},
    "head": {
        "crf": "heads.chain:ChainHead",
        "span": "heads.span:FilteredHead",
        "gss": "heads.span:GlobalSelectionHead",
        "fsemicrf": "heads.span:FilteredSemiMarkovHead",
        "semicrf": "heads.span:SemiMarkovHead",
    },
    "decoder": dict.fromkeys(
        ("viterbi", "argmax", "greedy", "global", "global_mean", "nested"), "decoding:build_decoder"
    ),
}
# The constructor arguments that seqtag supplies. All others are the component's options.
_SUPPLIED_ARGUMENTS = {
    "embedder": ("word_count", "character_count"),
    "encoder": ("input_dim",),
    "head": ("input_dim", "tag_count"),
    "decoder": (),
}
# These have another meaning in the config: `embedder=auto`, `decoder.threshold`, and so on.
_RESERVED_NAMES = {"embedder": ("auto", "custom")}
_RESERVED_OPTIONS = {"embedder": ("name", "kind"), "decoder": ("name", "threshold")}

_registered: dict[tuple[str, str], Factory] = {}
_imported_plugins: set[str] = set()


def register_component(kind: str, name: str) -> Callable[[_Factory], _Factory]:
    """Return a class decorator that registers a component, so that the override `KIND=NAME` selects it.

    Args:
        kind: "embedder", "encoder", "head" or "decoder". docs/extending.md has the contract of each.
        name: The name in configs and model directories: letters, digits, underscores and hyphens.
    """
    _check_kind(kind)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w-]*", name):
        raise SeqtagError(f"A component name consists of letters, digits, underscores and hyphens, not {name!r}.")
    if is_built_in(kind, name) or name in _RESERVED_NAMES.get(kind, ()):
        raise SeqtagError(f"The {kind} name {name!r} is built in. Register the component under another name.")

    def register_factory(factory: _Factory) -> _Factory:
        if not callable(factory):
            raise SeqtagError(f"The {kind} {name!r} must be a class, not {factory!r:.80}.")
        # A notebook cell that runs twice, or a worker that imports the script, defines the same class again.
        previous_name = _get_qualified_name(_registered.get((kind, name), factory))
        if previous_name != _get_qualified_name(factory):
            raise SeqtagError(f"The {kind} name {name!r} is already registered by {previous_name}.")
        parameters = inspect.signature(factory).parameters
        for option in _RESERVED_OPTIONS.get(kind, ("name",)):
            if option in parameters:
                raise SeqtagError(f"The {kind} {name!r} must rename its option {option!r}: {kind}.{option} is taken.")
        _registered[kind, name] = factory
        return factory

    return register_factory


def is_built_in(kind: str, name: str) -> bool:
    """Return whether seqtag itself provides a component.

    Args:
        kind: The kind of component.
        name: Its registered name.
    """
    _check_kind(kind)
    return name in _BUILT_IN[kind]


def list_components(kind: str) -> list[str]:
    """Return the names of the built-in components, followed by those of registered and installed ones.

    Args:
        kind: The kind of component.
    """
    _check_kind(kind)
    _import_plugin_modules()
    registered_names = {name for registered_kind, name in _registered if registered_kind == kind}
    return list(dict.fromkeys([*_BUILT_IN[kind], *sorted(registered_names | _find_entry_points(kind).keys())]))


def get_component(kind: str, name: str) -> Factory:
    """Return the class of a component, and import it if necessary.

    Args:
        kind: The kind of component.
        name: Its registered name.
    """
    if is_built_in(kind, name):
        factory: Factory = resolve_name(f"seqtag.models.{_BUILT_IN[kind][name]}")
        return factory
    if (kind, name) not in _registered and (entry_point := _find_entry_points(kind).get(name)):
        try:
            target = entry_point.load()
        except Exception as error:  # Importing another package can raise anything.
            raise SeqtagError(f"Cannot import the {kind} {name!r} from {entry_point.value}: {error}") from error
        if not inspect.ismodule(target):
            register_component(kind, name)(target)
    if (kind, name) not in _registered:
        _import_plugin_modules()
    if (kind, name) not in _registered:
        raise SeqtagError(
            f"The {kind} {name!r} is not registered. Install the package that provides it, or import the module "
            f"that calls register_component first. {suggest_choice(name, list_components(kind))}"
        )
    return _registered[kind, name]


def get_component_options(kind: str, name: str) -> dict[str, Any]:
    """Return a component's options with their defaults, which are `inspect.Parameter.empty` for required ones.

    A built-in component has no options of its own: it is configured by the `model` and `embedder` sections.

    Args:
        kind: The kind of component.
        name: Its registered name.
    """
    if is_built_in(kind, name):
        return {}
    parameters = _get_keyword_parameters(get_component(kind, name))
    return {key: value.default for key, value in parameters.items() if key not in _SUPPLIED_ARGUMENTS[kind]}


def check_component_options(kind: str, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` converted to the constructor's annotated types. Raise for unknown and missing options.

    Args:
        kind: The kind of component.
        name: Its registered name.
        options: Values by constructor keyword, as they are in a config.
    """
    defaults = get_component_options(kind, name)
    for key in options.keys() - defaults.keys():
        advice = suggest_choice(key, defaults) if defaults else "It has no options."
        raise SeqtagError(f"The {kind} {name!r} has no option {key!r}. {advice}")
    for key, default in defaults.items():
        if default is inspect.Parameter.empty and key not in options:
            raise SeqtagError(f"The {kind} {name!r} requires the option {key!r}. Add +{kind}.{key}=VALUE.")
    converted = dict(options)
    for key, value in options.items():
        annotation = _get_keyword_parameters(get_component(kind, name))[key].annotation
        if annotation is inspect.Parameter.empty or value == defaults[key]:
            continue
        try:
            with suppress(TypeError, NameError):  # msgspec does not support the annotation.
                converted[key] = msgspec.convert(value, annotation)
        except msgspec.ValidationError as error:
            raise SeqtagError(f"{kind}.{key}={value!r} is invalid for the {kind} {name!r}: {error}.") from None
    return converted


def build_component(kind: str, name: str, supplied: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Construct a component. It receives only the values that its constructor names.

    Args:
        kind: The kind of component.
        name: Its registered name.
        supplied: The values that seqtag offers, such as `input_dim`.
        options: The user's values for the other constructor keywords.
    """
    factory = get_component(kind, name)
    arguments = {key: supplied[key] for key in _get_keyword_parameters(factory) if key in supplied}
    arguments |= check_component_options(kind, name, options)
    try:
        return factory(**arguments)
    except SeqtagError:
        raise
    except Exception as error:
        raise SeqtagError(f"Cannot construct the {kind} {name!r}: {type(error).__name__}: {error}") from error


def export_registrations() -> bytes:
    """Serialize this process's registered components, including those of `__main__`, for `import_registrations`."""
    import cloudpickle

    payloads = {}
    for (kind, name), factory in _registered.items():
        try:
            payloads[kind, name] = cloudpickle.dumps(factory)
        except (pickle.PicklingError, TypeError) as error:
            log.warning("The %s %r is not available in worker processes: %s", kind, name, error)
    return pickle.dumps(payloads)


def import_registrations(payload: bytes) -> None:
    """Register the components of a parent process in a worker process.

    Args:
        payload: The result of `export_registrations` in the parent. It is a pickle, and never comes from a model.
    """
    for (kind, name), factory_payload in pickle.loads(payload).items():
        try:
            _registered[kind, name] = pickle.loads(factory_payload)
        except ImportError as error:
            log.warning("The %s %r is not available in this worker process: %s", kind, name, error)


def _check_kind(kind: str) -> None:
    if kind not in _BUILT_IN:
        raise SeqtagError(f"There is no component kind {kind!r}. {suggest_choice(str(kind), _BUILT_IN)}")


def _get_qualified_name(factory: Factory) -> str:
    module_name = getattr(factory, "__module__", "").replace("__mp_main__", "__main__")
    return f"{module_name}.{getattr(factory, '__name__', type(factory).__name__)}"


def _get_keyword_parameters(factory: Factory) -> dict[str, inspect.Parameter]:
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # An annotation names a type that is imported only for type checkers.
        signature = inspect.signature(factory)
    keyword_kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {key: parameter for key, parameter in signature.parameters.items() if parameter.kind in keyword_kinds}


def _find_entry_points(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points named `KIND.NAME`, by component name."""
    prefix = f"{kind}."
    installed = entry_points(group=ENTRY_POINT_GROUP)
    return {entry.name.removeprefix(prefix): entry for entry in installed if entry.name.startswith(prefix)}


def _import_plugin_modules() -> None:
    """Import each entry point that is not named `KIND.NAME`, so that its `register_component` calls run."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        kind, separator, _ = entry_point.name.partition(".")
        if (separator and kind in _BUILT_IN) or entry_point.value in _imported_plugins:
            continue
        _imported_plugins.add(entry_point.value)
        try:
            entry_point.load()
        except Exception as error:  # One broken package must not disable the components of the others.
            log.warning("Cannot import the seqtag plugin %s: %s", entry_point.value, error)
