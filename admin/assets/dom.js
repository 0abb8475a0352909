// Drawing. A view is an element and a function that shows data in it. Elements are
// changed in place, so that an open stack stays open and selected text stays selected.
// Data reaches them only as text, never as markup.

const byId = id => document.getElementById(id);
const copyOf = template => [...document.importNode(byId(template).content, true).children];

// fromTemplate returns a copy of a template's element, and a function that finds its parts.
function fromTemplate(template) {
  const [element] = copyOf(template);
  return [element, selector => element.querySelector(selector)];
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// writeOrHide hides the element if there is no text for it.
function writeOrHide(element, text) {
  write(element, text || "");
  element.hidden = !text;
}

// list returns a function that shows one view for each item, in order. It reuses
// the views whose key it has seen.
function list(parent, newView, keyOf) {
  let views = new Map();
  return (items, ...context) => {
    const next = new Map();
    for (const item of items) {
      let key = keyOf(item);
      while (next.has(key)) key += "+"; // names can be equal once the server has cut them
      next.set(key, views.get(key) ?? newView());
    }
    for (const [key, view] of views) if (!next.has(key)) view.element.remove();
    views = next;
    arrange(parent, [...views.values()].map(view => view.element));
    [...views.values()].forEach((view, i) => view.show(items[i], ...context));
  };
}

// arrange puts the elements in that order. Moving one would clear any selection in
// it, which someone may be about to copy, so the others move around that one.
function arrange(parent, elements) {
  let place = parent.firstElementChild;
  for (const element of elements) {
    if (element === place || element.contains(getSelection().anchorNode)) place = element.nextElementSibling;
    else parent.insertBefore(element, place);
  }
}

// shortList is a list in a section that hides when it is empty. It shows only the
// first few items until the section's button is pressed.
function shortList(section, few, newView, keyOf) {
  const showRows = list(section.querySelector(".rows"), newView, keyOf), button = section.querySelector(".more");
  let all = false, latest;
  function show(items, ...context) {
    latest = [items, ...context];
    section.hidden = items.length === 0;
    writeOrHide(button, items.length > few && (all ? "Show fewer" : `Show all ${whole(items.length)}`));
    showRows(all ? items : items.slice(0, few), ...context);
  }
  button.addEventListener("click", () => {
    all = !all;
    show(...latest);
  });
  return show;
}

