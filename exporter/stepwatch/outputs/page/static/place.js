// Keeps the reader's place when a run or a finding goes to another list, as from a card to the table. Its elements are
// then new ones, so the focus and the selection are carried over to those with the same `data-key`.

// Returns a function that puts both back, if they have been lost since.
function rememberPlace() {
  const focused = document.activeElement;
  const findFocused = finderOf(focused, (one) => one.tabIndex >= 0 && one.classList[0] === focused.classList[0]);
  const selection = getSelection();
  const wasSelected = !selection.isCollapsed;
  const ends = wasSelected ? [endOf(selection.anchorNode, selection.anchorOffset), endOf(selection.focusNode, selection.focusOffset)] : [];
  return () => {
    if (ends.some((end) => !end.node.isConnected)) {
      const [anchor, focus] = ends.map((end) => end.find());
      if (anchor && focus) selection.setBaseAndExtent(anchor, ends[0].offset, focus, ends[1].offset);
    }
    if (focused !== document.activeElement) findFocused()?.focus({ preventScroll: true });
  };
}

function endOf(node, offset) {
  const text = node.textContent;
  const find = finderOf(node, (one) => one.nodeName === node.nodeName && one.textContent === text && offset <= (one.length ?? one.childNodes.length));
  return { node, offset, find };
}

// Returns a function that finds the node or, once that is gone, its like in whatever now has its owner's key.
function finderOf(node, isAlike) {
  const key = (node.closest ? node : node.parentElement)?.closest("[data-key]")?.dataset.key;
  return () => {
    if (node.isConnected) return node;
    const owner = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!owner) return null;
    const filter = (one) => (isAlike(one) ? NodeFilter.FILTER_ACCEPT : NodeFilter.FILTER_SKIP);
    return document.createNodeIterator(owner, NodeFilter.SHOW_ALL, filter).nextNode();
  };
}
