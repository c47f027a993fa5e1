const PAGE = 100;

function element(tag, textContent, more = {}) {
  return Object.assign(document.createElement(tag), { textContent }, more);
}

for (const section of document.querySelectorAll(".tests")) {
  const find = (selector) => section.querySelector(selector);
  const entries = find(".lines").textContent.split("\n").map((line) => {
    const [id, tags, message, options, suite, cause] = line.split("\t");
    // Without the rerun command, whose flags would match every entry.
    const text = `${id} ${tags} ${message}`.toLowerCase();
    return { id, tags, message, options, suite, cause, text };
  });
  const list = find("ul");
  const choices = [...section.querySelectorAll("select")];
  let matches;
  const showMore = () => {
    for (const entry of matches.slice(list.children.length, list.children.length + PAGE)) {
      const item = document.createElement("li");
      item.append(element("b", entry.id), " ", element("span", entry.tags, { className: "note" }),
        element("div", entry.message), element("code", section.dataset.command + entry.options));
      list.append(item);
    }
    find(".more").hidden = list.children.length === matches.length;
  };
  const update = () => {
    const words = find("input").value.toLowerCase().split(/\s+/);
    const chosen = choices.filter((choice) => choice.value).map(({ name, value }) => [name, value]);
    matches = entries.filter((entry) => chosen.every(([name, value]) => entry[name] === value)
      && words.every((word) => entry.text.includes(word)));
    find(".shown").textContent =
      `${matches.length.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
    list.replaceChildren();
    showMore();
  };
  section.addEventListener("input", update);
  find(".more").addEventListener("click", showMore);
  update();
}

for (const button of document.querySelectorAll("[data-cause]")) {
  button.addEventListener("click", () => {
    const failures = document.getElementById("failures");
    for (const field of failures.querySelectorAll("input, select")) {
      field.value = field.name === "cause" ? button.dataset.cause : "";
    }
    failures.dispatchEvent(new Event("input"));
    failures.scrollIntoView();
  });
}
