// The draft and the settings, kept in this browser only.
import { report } from "./dom.js";

const PREFIX = "nextword.";

export function load(name, fallback) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name)) ?? fallback;
  } catch {
    return fallback;
  }
}

export function save(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify(value));
    report(name);
  } catch {
    report(name, "This browser will not save your draft. Copy it before you close the page.");
  }
}

/** Call `changed` with each value that another tab saves, so that no tab overwrites newer work. */
export function watch(name, changed) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key === PREFIX + name && newValue) changed(JSON.parse(newValue));
  });
}
