// Sorting and filtering of the group's table, and a histogram over each column.

const BINS = 12;
const headers = [...document.querySelectorAll("thead th")];
const body = document.querySelector("tbody");
const rows = [...body.rows];
const [search, flagged] = ["search", "flagged"].map((id) => document.getElementById(id));
const names = new Intl.Collator("en", { numeric: true });

const valueAt = (row, column) => Number(row.cells[column].dataset.value);

function sortBy(column, direction) {
  headers.forEach((header) => header.removeAttribute("aria-sort"));
  headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const compare = (first, second) => {
    if (!column) return direction * names.compare(first.cells[0].textContent, second.cells[0].textContent);
    const [a, b] = [valueAt(first, column), valueAt(second, column)];
    return isNaN(a) - isNaN(b) || direction * (a - b); // missing values go last either way
  };
  body.append(...[...rows].sort(compare));
}

function filter() {
  const wanted = search.value.toLowerCase();
  for (const row of rows) {
    const isFlagged = valueAt(row, headers.length - 1) > 0;
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted) || (flagged.checked && !isFlagged);
  }
}

function drawHistogram(svg, column) {
  const known = rows.filter((row) => !isNaN(valueAt(row, column)));
  const values = known.map((row) => valueAt(row, column));
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const bins = Array.from({ length: BINS }, () => []);
  known.forEach((row, i) => bins[Math.round(((BINS - 1) * (values[i] - low)) / (high - low || 1))].push(row));
  const tallest = Math.max(...bins.map((bin) => bin.length));
  bins.forEach((bin, i) => {
    if (!bin.length) return;
    const height = Math.max(2, (20 * bin.length) / tallest);
    const bar = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    bar.setAttribute("d", `M${5 * i} 20h4v-${height}h-4z`);
    bar.classList.toggle("outlier", bin.some((row) => row.cells[column].matches(".outlier")));
  });
}

headers.forEach((header, column) => {
  const flipped = { ascending: -1, descending: 1 };
  header.onclick = () => sortBy(column, flipped[header.getAttribute("aria-sort")] ?? (column ? -1 : 1));
  const svg = header.querySelector("svg");
  if (svg) drawHistogram(svg, column);
});
search.oninput = flagged.onchange = filter;
sortBy(headers.length - 1, -1);
