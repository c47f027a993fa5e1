const filter = document.getElementById("filter");
if (filter) {
  const suite = document.getElementById("suite");
  const items = [...document.querySelectorAll("#failures li")];
  // Without the rerun command, whose flags would match every failure.
  const texts = items.map((item) =>
    [...item.children].slice(0, 3).map((part) => part.textContent).join(" ").toLowerCase());
  const update = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    let shown = 0;
    items.forEach((item, index) => {
      const inSuite = !suite.value || item.dataset.suite === suite.value;
      item.hidden = !(inSuite && words.every((word) => texts[index].includes(word)));
      shown += !item.hidden;
    });
    document.getElementById("shown").textContent = `${shown} of ${items.length}`;
  };
  filter.addEventListener("input", update);
  suite.addEventListener("change", update);
  update();
}
