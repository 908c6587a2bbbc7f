// Changes a page in place to match a fresh copy of it. Nodes that are still wanted
// stay in the document, so focus, typed text and the selection survive.

export function morph(current, fresh) {
  if (current.isEqualNode(fresh)) return;
  if (current instanceof CharacterData) {
    morphText(current, fresh.data);
    return;
  }
  morphAttributes(current, fresh);
  morphChildren(current, fresh);
}

// Only what follows the common start is replaced, so a selection in a growing log stays.
function morphText(node, text) {
  const old = node.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}

function morphAttributes(current, fresh) {
  for (const name of current.getAttributeNames()) {
    const openedByReader = name === "open";
    if (!fresh.hasAttribute(name) && !openedByReader) current.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

function morphChildren(current, fresh) {
  const unused = Map.groupBy(current.childNodes, identity);
  const wanted = [...fresh.childNodes].map((freshChild) => {
    const child = unused.get(identity(freshChild))?.shift();
    if (!child) return freshChild;
    morph(child, freshChild);
    return child;
  });
  for (const child of [...unused.values()].flat()) child.remove();

  // Moving a node takes focus and selection from it, so the others move around the one that has them.
  let next = current.firstChild;
  for (const child of wanted) {
    if (child === next || isInUse(child)) next = child.nextSibling;
    else current.insertBefore(child, next);
  }
}

// Nodes with the same identity are paired in order. A row's data-key keeps it apart from the other rows.
function identity(node) {
  return [node.nodeName, node.id, node.dataset?.key, node.classList?.[0]].join(" ");
}

function isInUse(node) {
  const { anchorNode, focusNode } = getSelection();
  return [document.activeElement, anchorNode, focusNode].some((used) => node.contains(used));
}
