"""Rewrites the patches' `index` lines and line numbers, so that `git am -3` can merge them.

Run from the checkout, after any change to a patch: python -m tests.patches.refresh

The hunks stay as they are: some have little context, so that they apply without their neighbours.

Git merges from the blob that an `index` line names. Every clone has the release's blobs, but one
with other changes may never hold what an earlier patch made of them. So a line names the release's
blob wherever the hunks fit that, and otherwise the earlier patches' result.
"""

import argparse
import contextlib
import hashlib
import re

from neutron_perf.patching import patch_files
from tests.patches import shipped

HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@(.*\n)", re.MULTILINE)
NO_FILE = "0" * 40


class Misfit(Exception):
    pass


def blob(lines):
    """In full, because a short name can be ambiguous in a repository as large as Neutron's."""
    if lines is None:
        return NO_FILE
    content = "".join(lines).encode()
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def span(start, count):
    return f"{start + bool(count)}" + ("" if count == 1 else f",{count}")


def applied(diff, lines, *, unambiguous=False):
    """The file's new lines, and the hunks with the numbers that they have in this file."""
    lines, result, hunks, done = lines or [], [], "", 0
    headers = list(HUNK.finditer(diff))
    for header, following in zip(headers, [*headers[1:], None], strict=True):
        text = diff[header.end() : following and following.start()]
        body = re.split(r"(?m)^-- \n(?=\d+\.\d+)", text)[0].splitlines(keepends=True)
        old, new = ([line[1:] for line in body if line[0] in kept] for kept in (" -", " +"))
        if any(line[0] == "\\" for line in body):
            raise Misfit("its last line must end with a newline")
        places = [n for n in range(done, len(lines) + 1) if lines[n : n + len(old)] == old]
        if not places or (unambiguous and len(places) > 1):
            raise Misfit(f"the hunk at line {header[1]} does not fit")
        place = min(places, key=lambda n: abs(n + 1 - int(header[1])))
        result += lines[done:place]
        hunks += f"@@ -{span(place, len(old))} +{span(len(result), len(new))} @@{header[4]}{text}"
        result += new
        done = place + len(old)
    return result + lines[done:], hunks


def released(file):
    """None for a file that the wheel lacks. Patches only add those, as with release notes."""
    path = shipped.STOCK / file
    return path.read_text().splitlines(keepends=True) if path.is_file() else None


def refreshed_diff(file, diff, tree):
    before = tree.setdefault(file, released(file))
    head = diff[: diff.index("\n--- ") + 1]
    names = diff[len(head) : HUNK.search(diff).start()]
    is_new = names.startswith("--- /dev/null")
    if is_new != (before is None):
        raise Misfit("it exists already" if is_new else "the release's wheel does not have it")
    after, hunks = applied(diff, before)
    tree[file] = after = None if "+++ /dev/null" in names else after
    if after and released(file):
        with contextlib.suppress(Misfit):
            after, before = applied(diff, released(file), unambiguous=True)[0], released(file)
    mode = "" if "file mode" in head else " 100644"
    head = re.sub(r"(?m)^index .*\n", "", head)
    return f"{head}index {blob(before)}..{blob(after)}{mode}\n{names}{hunks}"


def refreshed(series):
    """Each patch with the text that it should have."""
    tree = {}
    for patch in series:
        text = patch.path.read_text()
        text = text[: text.index(patch.diffs[0][1])]
        for file, diff in patch.diffs:
            try:
                text += refreshed_diff(file, diff, tree)
            except Misfit as error:
                raise SystemExit(f"{patch.name}: {file}: {error}") from None
        yield patch, text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="LIST", help="these, and those they need")
    chosen = patch_files.choose(shipped.PATCHES, parser.parse_args().only)
    for patch, text in [each for series in shipped.SERIES for each in refreshed(series)]:
        if patch in chosen and text != patch.path.read_text():
            patch.path.write_text(text)
            print(f"Rewrote {patch.name}")


if __name__ == "__main__":
    main()
