// This is read as XML too, so it has no less-than sign and no ampersand.
const [graph, header, search, matched, detail] = ["graph", "header", "search", "matched", "detail"]
  .map(id => document.getElementById(id));
const linesOf = id => document.getElementById(id).textContent.split("\n").filter(Boolean);
const frames = linesOf("frames").map(frame => frame.toLowerCase());  // as findings print them
const stacks = linesOf("stacks").map(line => line.split(" ").map(Number));
const compared = document.getElementById("stacks").dataset.compared === "1";

// The widest first, and so each caller before the functions that it calls.
const boxes = [...document.querySelectorAll(".box")].map(node => {
  const [left, width] = ["x", "width"].map(name => parseFloat(node.getAttribute(name)));
  const [depth, caller, ...names] = node.dataset.of.split(" ").map(Number);
  return {node, left, width, right: left + width, depth, caller, names};
});
let current = boxes[0], zoomed = boxes[0], matches = [], nextMatch = 0;

const overlap = (box, to) => Math.min(box.right, to.right) - Math.max(box.left, to.left);
const isShown = box => overlap(box, zoomed) > 0.001;

function zoom(to) {
  zoomed = to;
  for (const box of boxes) {
    const width = Math.max(100 * overlap(box, to) / to.width, 0);
    box.node.style.display = isShown(box) ? "" : "none";
    box.node.setAttribute("x", 100 * (Math.max(box.left, to.left) - to.left) / to.width + "%");
    box.node.setAttribute("width", width + "%");
    box.node.lastChild.setAttribute("display", width >= 1.5 ? "inline" : "none");
  }
  select(to);
}

function select(box) {
  if (!isShown(box)) zoom(boxes[0]);
  current.node.removeAttribute("tabindex");
  current = box;
  box.node.setAttribute("tabindex", 0);
  box.node.focus();
}

function neighbour(way) {
  const row = boxes.filter(box => box.depth === current.depth).filter(isShown);
  row.sort((a, b) => a.left - b.left);
  return row[row.indexOf(current) + way];
}

// From all the samples: the boxes lack calls that are small, deep or wrappers. Each counts once.
function shares(isMatch) {
  const total = [0, 0], found = [0, 0], hits = [false];
  for (const [before, after, shared, ...names] of stacks) {
    hits.length = shared + 1;
    for (const name of names) hits.push(hits.at(-1) || isMatch[name]);
    [before, after].forEach((time, side) => {
      total[side] += time;
      if (hits.at(-1)) found[side] += time;
    });
  }
  const sum = pair => pair[0] + pair[1];
  return [...found.map((time, side) => time / total[side]), sum(found) / sum(total)]
    .map(share => 100 * share || 0);
}

function find() {
  const wanted = search.value.trim().toLowerCase();
  // A line's file name and number must match whole, and need no function after them.
  const line = wanted.match(/[^\s(/][^\s(]*:\d+/)?.[0];
  const isMatch = frames.map(frame => line ? `/${frame}`.includes(`/${line} in `) : wanted ? frame.includes(wanted) : false);
  matches = boxes.filter(box => box.node.classList.toggle("found", box.names.some(name => isMatch[name])));
  nextMatch = 0;
  let drawn = 0, reached = 0;
  for (const box of [...matches].sort((a, b) => a.left - b.left)) {
    drawn += Math.max(box.right - Math.max(box.left, reached), 0);
    reached = Math.max(reached, box.right);
  }
  const [before, after, both] = shares(isMatch), text = share => `${share.toFixed(1)} %`;
  const share = compared ? `${text(before)} before, ${text(after)} after` : text(after);
  const why = both > drawn ? "the rest is in calls that are not drawn" : "they have other lines too";
  const rest = Math.abs(both - drawn) > 0.1 ? ` The marked boxes hold ${text(drawn)}; ${why}.` : "";
  const moved = compared ? line ? " An edit may have given the line another number." : "" : "";
  const none = line ? "No sample has this line. Try its function or its file." : "No match.";
  matched.textContent = wanted ? both ? `Matched: ${share}.${rest}${moved}` : none : "";
}

function goToMatch() {
  if (matches.length) select(matches[nextMatch++ % matches.length]);
}

function placeDetail() {
  const frame = graph.getBoundingClientRect();
  document.getElementById("foot").setAttribute("y", Math.min(innerHeight - frame.top, frame.height) - 70);
}

// The header wraps in a narrow window, and the boxes make room.
function layOut() {
  const top = header.offsetHeight;
  document.getElementById("head").setAttribute("height", top);
  for (const box of boxes) box.node.setAttribute("y", top + 18 * box.depth);
  graph.setAttribute("height", top + 18 * Math.max(0, ...boxes.map(box => box.depth)) + 90);
  placeDetail();
}

const keys = {
  ArrowUp: () => select(boxes[current.caller]),
  ArrowDown: () => select(boxes.filter(isShown).find(box => boxes[box.caller] === current ? box.depth : false) ?? current),
  ArrowLeft: () => select(neighbour(-1) ?? current),
  ArrowRight: () => select(neighbour(1) ?? current),
  Enter: () => zoom(current),
  Escape: () => zoom(boxes[0]),
  n: goToMatch,
  "/": () => { search.focus(); search.select(); },
};
addEventListener("keydown", event => {
  const action = (event.target === search ? {Enter: goToMatch} : keys)[event.key];
  if (!action || !current || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
for (const box of boxes) box.node.onclick = () => zoom(box);
for (const name of ["mouseover", "focusin"]) {
  addEventListener(name, event => {
    const box = event.target.closest?.(".box");
    if (box) detail.textContent = box.firstChild.textContent;
  });
}
current?.node.setAttribute("tabindex", 0);
search.oninput = find;
addEventListener("scroll", placeDetail);
addEventListener("resize", placeDetail);
new ResizeObserver(layOut).observe(header);
