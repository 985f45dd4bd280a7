"""Says which Neutron a process ran."""

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags


def describe(process_tags: Tags) -> str:
    """What follows the word "Neutron", or "" if nothing is known.

    A checkout's version is that of whichever release is installed, so its commit is given instead.
    """
    if commit := process_tags.get(tag.NEUTRON_COMMIT):
        edited = " with uncommitted changes" if process_tags.get(tag.UNCOMMITTED) else ""
        return f"at commit {str(commit)[:12]}{edited}"
    version = str(process_tags.get(tag.NEUTRON_VERSION, ""))
    if version and (changed := process_tags.get(tag.CHANGED_FILES)):
        return f"{version} with {changed} {'file' if changed == 1 else 'files'} changed"
    return version
