"""From a port's steps, the last that happened and the one that did not."""

from collections.abc import Sequence
from typing import NamedTuple

from neutron_perf.ports.steps import (
    ALWAYS_DOWN,
    DHCP,
    HERE,
    L2,
    NOBODY,
    NOT_BOUND,
    ROUTER,
    SUBPORT,
    Did,
    State,
    Step,
)

OVN_VIF_TYPES = ("ovs", "vhostuser", "agilio_ovs", *NOT_BOUND)
_IN_OVN = (Did.OVN_PORT_CREATED, Did.OVN_UP_SEEN, Did.REPORTED_UP, Did.REPORTED_DOWN)


class Missing(NamedTuple):
    did: Did
    words: str
    detail: str = ""  # that the step would have had


class Diagnosis(NamedTuple):
    state: State | None  # None if no change of the port itself is known
    last: Step
    missing: Missing | None
    ended: Step | None  # its unbinding or deletion. All else is as it was just before that.


def diagnose(steps: Sequence[Step]) -> Diagnosis:
    """Nova takes back a port that it has waited for in vain, so its last binding is judged."""
    named = _last(steps, Did.HOST_NAMED, Did.BOUND, Did.BINDING_FAILED)
    ends = (s for s in steps if s.did in (Did.UNBOUND, Did.DELETED) and _is_after(s, named))
    ended = next(ends, None)
    story = [step for step in steps if ended is None or step.time < ended.time]
    if not story:
        return Diagnosis(None, steps[0], None, ended)
    # Hosts' clocks differ, but a port's revisions have one order.
    changes = [(step.state.revision, step.time, step.state) for step in story if step.state]
    state = max(changes)[2] if changes else None
    return Diagnosis(state, story[-1], state and _missing(story, state), ended)


def _missing(story: Sequence[Step], state: State) -> Missing | None:
    if state.status == "ACTIVE":
        return _of_nova(story)
    if state.owner == ALWAYS_DOWN:
        return Missing(Did.STATUS_SET, "Neutron never makes a metadata or floating IP port ACTIVE.")
    on_ovn = state.ovn and state.vif_type in OVN_VIF_TYPES
    in_ovn = _last(story, *_IN_OVN)
    if on_ovn and _last(story, Did.CREATED) and not in_ovn:
        words = "Neutron did not create its Logical_Switch_Port in OVN."
        return Missing(Did.OVN_PORT_CREATED, words + _failure(story, None))
    if not state.enabled:
        return Missing(Did.ENABLED, "It was not enabled: its admin_state_up is false.")
    if state.vif_type in NOT_BOUND and not (on_ovn and state.owner == ROUTER):
        return _of_binding(state)
    blocks = _blocks(story)
    signals = [step for step in story if _says_up(step, state) is not None]
    if not (signals and _says_up(signals[-1], state)):
        return _of_ovn(story, signals, state) if on_ovn else _of_agent(story, signals, state)
    if blocks:
        return _of_block(story, blocks.get(L2) or next(iter(blocks.values())), signals[-1])
    words = "Its status was not set to ACTIVE, though it is bound and up, and no block is known."
    return Missing(Did.STATUS_SET, words + _failure(story, signals[-1]))


def _of_nova(story: Sequence[Step]) -> Missing | None:
    active = _last(story, Did.STATUS_SET)
    if not (active and active.state and active.state.nova):
        return None
    # Nova's event is queued inside the transaction that sets the status.
    cause = _last([s for s in story if s.time < active.time], Did.BLOCK_LIFTED, Did.REPORTED_UP)
    since = [step for step in story if _is_after(step, cause or active)]
    if _last(since, Did.NOVA_TOLD):
        return None
    words = "The event network-vif-plugged was not sent. It waits in the worker's memory for up to "
    words += "send_events_interval, and is lost if the worker stops."
    if failed := _last(since, Did.NOVA_FAILED):
        words = f"Sending network-vif-plugged failed with {failed.detail}."
    return Missing(Did.NOVA_TOLD, f"Nova was not told. {words}")


def _of_binding(state: State) -> Missing:
    if state.owner == SUBPORT and not state.has_host:
        words = "It was not bound. A subport is bound after its trunk's parent: ask about that."
        return Missing(Did.HOST_NAMED, words)
    if not state.has_host:
        words = "Nobody set its binding:host_id. For an instance's port, Nova does that."
        return Missing(Did.HOST_NAMED, words)
    if state.vif_type == "unbound":
        return Missing(Did.BOUND, "It has a host, but Neutron did not finish binding it.")
    who = "OVN chassis or agent" if state.ovn else "agent"
    return Missing(
        Did.BOUND,
        f"No mechanism driver could bind it. Check that its binding:host_id has a live {who}, "
        "which serves the port's vnic_type and its network's segment.",
    )


def _of_ovn(story: Sequence[Step], signals: Sequence[Step], state: State) -> Missing:
    report, went_down = _last(story, Did.REPORTED_UP), _last(story, Did.OVN_DOWN_SEEN)
    if report and _is_after(report, went_down):
        later = [step for step in story if _is_after(step, report)]
        # After a reconnection, a worker handles a port that went down unseen.
        if not (went_down := _last(later, Did.REPORTED_DOWN)):
            words = (
                f"Its L2 block was added again after OVN's report{_by(signals[-1])}. No worker saw "
                "it go down in OVN, so no further report comes to lift the block."
            )
            return Missing(Did.BLOCK_LIFTED, words, L2)
    seen = [step for step in story if step.did == Did.OVN_UP_SEEN and _is_after(step, went_down)]
    if not seen:
        words = "No worker saw OVN set it up."
        if went_down:
            words = "OVN took it down, and no worker saw it come up again."
        return Missing(
            Did.OVN_UP_SEEN,
            f"{words} OVN does that once the interface is plugged in on {state.host or 'its host'}"
            ", ovn-controller has claimed it, and ovn-northd has passed that on.",
        )
    if taker := next((step for step in seen if step.detail == HERE), None):
        words = (
            f"Process {taker.pid} on {taker.host} queued the event, and did not get to it: its "
            "queue was held up, or it stopped. A port that is disabled in OVN is passed over too."
        )
    elif nodes := sorted({step.detail for step in seen} - {NOBODY}):
        words = (
            f"The hash ring gave the event to node {' or '.join(nodes)}, and no worker in these "
            "folders took it. That worker was dead or cut off from OVN, saw the ring differently, "
            "or is on a host whose folder was not given."
        )
    else:
        words = (
            "The hash ring gave the event to nobody, since it was empty or could not be read. "
            "Neutron drops such an event."
        )
    return Missing(Did.REPORTED_UP, f"It is up in OVN, but no worker handled that. {words}")


def _of_agent(story: Sequence[Step], signals: Sequence[Step], state: State) -> Missing:
    start = signals[-1] if signals else None
    since = [step for step in story if _is_after(step, start)]
    if start and start.did == Did.REPORTED_DOWN:
        words = f"The agent on {state.host} reported it down, and not up again."
    else:
        words = f"The agent on {state.host} did not report it up."
    if stranger := _last(since, Did.REPORTED_UP):
        words += f" The one on {stranger.detail} did, and does not count."
    elif _last(since, Did.DETAILS_FETCHED):
        words += " It had the port's details, so it stopped while wiring it, or its call was lost."
    else:
        words += " Check that the interface is plugged in there, and that the agent is alive."
    return Missing(Did.REPORTED_UP, words)


def _of_block(story: Sequence[Step], block: Step, report: Step) -> Missing:
    words = f"Its {block.detail} block was not lifted. That was added{_by(block)}."
    if block.detail == DHCP:
        words += " No DHCP agent of its network has called dhcp_ready_on_ports for it since."
    return Missing(Did.BLOCK_LIFTED, words + _failure(story, report), block.detail)


def _blocks(story: Sequence[Step]) -> dict[str, Step]:
    """Those that are left, each with the step that last asked for it."""
    blocks = {}
    for step in story:
        if step.did == Did.BLOCK_ADDED:
            blocks[step.detail] = step
        elif step.did == Did.BLOCK_LIFTED:
            blocks.pop(step.detail, None)
    return blocks


def _says_up(step: Step, state: State) -> bool | None:
    """Whether the switch's part is done after this step. None if the step does not tell."""
    if step.did in (Did.REPORTED_UP, Did.REPORTED_DOWN) and step.detail in ("", state.host):
        return step.did == Did.REPORTED_UP
    if step.did in (Did.BLOCK_LIFTED, Did.BLOCK_ADDED) and step.detail == L2:
        return step.did == Did.BLOCK_LIFTED
    return None


def _failure(story: Sequence[Step], since: Step | None) -> str:
    failed = _last(story, Did.FAILED)
    return f" {failed.code} raised {failed.detail}." if failed and _is_after(failed, since) else ""


def _by(step: Step) -> str:
    return f" by {step.operation}" * bool(step.operation) + f" at {step.code}" * bool(step.code)


def _last(steps: Sequence[Step], *kinds: Did) -> Step | None:
    return next((step for step in reversed(steps) if step.did in kinds), None)


def _is_after(step: Step, other: Step | None) -> bool:
    return other is None or step.time > other.time
