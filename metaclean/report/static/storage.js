// What the browser keeps between visits. It may refuse to, or be full.

const PREFIX = "metaclean:1:";

export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + key));
  } catch {
    return null;
  }
}

/** Returns whether it was kept. */
export function remember(key, value) {
  try {
    localStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function whenAnotherTabStores(key, listener) {
  addEventListener("storage", (event) => event.key === PREFIX + key && event.newValue && listener(recall(key)));
}
