// Asking `metaclean review`. Addresses are relative, so that a forwarded port works.

const MAX_LASTING_BYTES = 30_000; // browsers limit what may outlive its page

export async function post(action, request = {}, { outlivesPage = false } = {}) {
  const body = JSON.stringify(request);
  const keepalive = outlivesPage && body.length < MAX_LASTING_BYTES;
  const response = await fetch(action, { method: "POST", body, keepalive }).catch(() => {
    throw new Error("metaclean review is not running. Start it again with the same command, and try once more here.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
