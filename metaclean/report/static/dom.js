// The page and the data in it. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);
export const data = JSON.parse(byId("data").textContent);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function showError(error) {
  byId("error").textContent = error.message;
  if (!byId("error-dialog").open) byId("error-dialog").showModal();
}
