"""Strict checks of JSON request bodies."""

MAP = "map of text"
INT64 = "whole number, or one in quotes"
READ_ONLY = "accepted and ignored"


def _fits(value, shape):
    if shape == MAP:
        return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
    if shape == INT64:
        return type(value) in (int, str) and str(value).isdecimal()
    if isinstance(shape, tuple):
        return value in shape
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    return type(value) is shape


def checked(body, schema, refuse, path=""):
    """Return the writable, non-null fields of `body`; raise `refuse(message)` for an unknown or ill-typed one.

    A schema maps each field to a type, a tuple of allowed values, a list of one shape, a constant above, or a schema.
    """
    if not isinstance(body, dict):
        raise refuse(f"Expected a JSON object at '{path.rstrip('.')}'.")
    kept = {}
    for name, value in body.items():
        shape = schema.get(name)
        if shape is None:
            raise refuse(f"Unknown field '{path}{name}'.")
        if value is None or shape == READ_ONLY:
            continue
        if isinstance(shape, dict):
            kept[name] = checked(value, shape, refuse, f"{path}{name}.")
        elif _fits(value, shape):
            kept[name] = str(value) if shape == INT64 else value
        else:
            raise refuse(f"Invalid value for field '{path}{name}': {value!r}.")
    return kept


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def merged(base, extra):
    """`base` with `extra` laid over it, object by object."""
    result = dict(base)
    for name, value in (extra or {}).items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = merged(base[name], value) if both else value
    return result
