// A table that is too wide for the page shows each row as a card, so that no cell is off screen.

/** `box` holds the table. One that shows a tool's data has any number of columns, and scrolls. */
export function fitted(box) {
  const table = box.firstChild;
  const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.replace(/ [↑↓]$/, ""));
  for (const row of table.tBodies[0].rows) titles.forEach((title, index) => title && row.cells[index]?.setAttribute("data-title", title));
  let needed = 0;
  function fit() {
    if (box.closest(".value")) return;
    if (!box.classList.contains("cards")) needed = box.scrollWidth;
    box.classList.toggle("cards", needed > box.clientWidth);
  }
  // An observer must not resize what it observes before the frame is drawn.
  const observer = new ResizeObserver(() => requestAnimationFrame(fit));
  [box, table].forEach((node) => observer.observe(node));
  requestAnimationFrame(fit); // So the first frame is right, and no button jumps.
  return box;
}
