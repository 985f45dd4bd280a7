// A link opens whatever is folded around its target. One into a waterfall leaves a way back.
function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
  return target;
}

const back = document.getElementById("back");
let departures = 0;
addEventListener("click", event => {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  const target = reveal(link.hash);
  if (!back) return;
  back.hidden = !target?.closest(".trace");
  if (!back.hidden) {
    link.id ||= `from-${++departures}`;
    back.href = `#${link.id}`;
    back.textContent = `← Back to ${link.closest("section")?.firstElementChild.textContent ?? "the top"}`;
  }
});
reveal(location.hash)?.scrollIntoView();

// Paper has no pointer, so a printed card is open, with its charts' values.
let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint = [...document.querySelectorAll("details:is(.card, .values):not([open])")]
    .filter(node => !node.closest("#waterfalls, #flamegraphs"));
  for (const node of openedToPrint) node.open = true;
});
addEventListener("afterprint", () => openedToPrint.forEach(node => { node.open = false; }));
