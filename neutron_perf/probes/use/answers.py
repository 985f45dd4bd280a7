"""Which keys are read of the dicts that a plugin's getter returns."""

import copy
import functools
import inspect
import sys
from types import MethodType
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.neutron import plugins
from neutron_perf.probes.use.record import MAX_RESULTS, Use, following, note_all
from neutron_perf.recording.ledger import Ledger
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer


class Answer(dict[Any, Any]):
    """A dict that tells what is read of it. To copy it is not to read it."""

    __slots__ = ("keys_given", "probe", "uses")

    probe: Probe
    uses: tuple[Use, ...]
    keys_given: frozenset[Any]  # Any other key may be a user's text.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.uses, self.keys_given = (), frozenset()

    def copy(self) -> "Answer":
        twin = Answer(dict.items(self))
        if self.uses:
            twin.probe, twin.uses, twin.keys_given = self.probe, self.uses, self.keys_given
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> "Answer":
        twin = memo[id(self)] = self.copy()
        for key, value in dict.items(self):
            twin[key] = copy.deepcopy(value, memo)
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (list(self.items()),)


def _reading(method: Function, *, by_key: bool) -> Function:
    def read(answer: Answer, /, *args: Any, **kwargs: Any) -> Any:
        result = method(answer, *args, **kwargs)
        if answer.uses and (not by_key or args[0] in answer.keys_given):
            answer.probe.safely(note_all, answer.uses, args[0] if by_key else tag.ALL_USED)
        return result

    return read


for _name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    setattr(Answer, _name, _reading(getattr(dict, _name), by_key=True))
# With an __iter__ of its own, dict(answer) and **answer come through these too.
for _name in ("__iter__", "__reversed__", "__eq__", "__ne__", "keys", "values", "items", "popitem"):
    setattr(Answer, _name, _reading(getattr(dict, _name), by_key=False))


def _holders(box: list[Any], index: int) -> int:
    return sys.getrefcount(box[index])


_ONE_HOLDER = _holders([{}], 0)


def _is_ours(box: list[Any], index: int) -> bool:
    """A dict that something else holds, as a cache does, cannot be exchanged for another."""
    kind = type(box[index])
    return kind is Answer or (kind is dict and _holders(box, index) == _ONE_HOLDER)


def _follow(probe: Probe, ledger: Ledger, span: int, box: list[Any]) -> None:
    if span >= len(ledger.nodes) or ledger.nodes[span].label.layer != Layer.PLUGIN:
        return
    if type(box[0]) is list and _holders(box, 0) == _ONE_HOLDER:
        box = box[0]
    if 0 < len(box) <= MAX_RESULTS and all(_is_ours(box, index) for index in range(len(box))):
        use = Use(ledger.nodes[span])
        for index, given in enumerate(box):
            answer = given if type(given) is Answer else Answer(given)
            answer.keys_given = frozenset(key for key in dict.keys(answer) if type(key) is str)
            answer.probe, answer.uses = probe, (*answer.uses, use)
            box[index] = answer


def install(probe: Probe) -> None:
    def answering(spanned: Function) -> Function:
        @functools.wraps(spanned)
        def getter(*args: Any, **kwargs: Any) -> Any:
            if (ledger := following()) is None:
                return spanned(*args, **kwargs)
            span = len(ledger.nodes)
            box = [spanned(*args, **kwargs)]
            if following():
                probe.safely(_follow, probe, ledger, span, box)
            return box[0]

        return getter

    def wrap_getters(plugin: object) -> None:
        """Those that have a span, and return resources."""
        for name, method in list(vars(plugin).items()):
            is_getter = name.startswith("get_") and isinstance(method, MethodType)
            if is_getter and "fields" in inspect.signature(method).parameters:
                setattr(plugin, name, MethodType(answering(method.__func__), plugin))

    plugins.for_each_plugin(probe, wrap_getters)
