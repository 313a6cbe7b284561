const [bscan, fluid, lines, slider, overlay, position] =
  ["bscan", "fluid", "lines", "slider", "overlay", "position"].map((id) => document.getElementById(id));
const bscans = JSON.parse(document.getElementById("frames").textContent);

function show(number) {
  slider.value = number; // the slider keeps it in range
  const frame = bscans[slider.valueAsNumber - 1];
  bscan.src = frame.scan;
  if (frame.fluid) fluid.src = frame.fluid;
  fluid.hidden = !(overlay.checked && frame.fluid);
  frame.lines.forEach((path, index) => lines.children[index].setAttribute("d", overlay.checked ? path : ""));
  position.textContent = slider.value;
}

slider.addEventListener("input", () => show(slider.value));
overlay.addEventListener("change", () => show(slider.value));
for (const button of document.querySelectorAll("[data-bscan]")) {
  button.addEventListener("click", () => show(button.dataset.bscan));
}
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const now = slider.valueAsNumber;
  const target = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 1, End: bscans.length }[event.key];
  if (target !== undefined) {
    event.preventDefault();
    show(target);
  } else if (event.key.toLowerCase() === "o") {
    overlay.click();
  }
});
show(slider.value);
