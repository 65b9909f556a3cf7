// Reads a folder or files into a hidden field, which then goes with the plan and again with the apply.

const field = document.getElementById("upload");
const summary = document.getElementById("uploaded");
const remove = document.getElementById("remove-upload");
const pathOf = (file) => file.webkitRelativePath || file.name;

function describe(problem) {
  const paths = field.value ? field.value.split("\n").map((line) => line.slice(line.indexOf(" ") + 1)) : [];
  const more = paths.length > 1 ? ` and ${paths.length - 1} more` : "";
  summary.textContent = problem ?? (paths.length ? `Chosen: ${paths[0]}${more}` : "");
  summary.className = problem ? "error" : "soft";
  remove.hidden = !paths.length;
}

function line(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result.split(",")[1] ?? ""} ${pathOf(file)}`);
    reader.onerror = () => reject(new Error(`${pathOf(file)} cannot be read`));
    reader.readAsDataURL(file);
  });
}

async function read({ target }) {
  const files = [...target.files].filter((file) => !pathOf(file).split("/").includes(".git"));
  const { mostBytes, mostFiles } = field.dataset;
  field.value = "";
  try {
    if (files.length > mostFiles || files.reduce((sum, file) => sum + file.size, 0) > mostBytes) {
      throw new Error(`That is more than the limit of ${mostBytes >> 20} MiB or ${mostFiles} files`);
    }
    target.setAttribute("aria-busy", "true"); // The form is not sent meanwhile.
    field.value = (await Promise.all(files.map(line))).join("\n");
    describe();
  } catch (error) {
    describe(error.message);
  }
  target.removeAttribute("aria-busy");
  target.value = "";
}

if (field) {
  for (const input of field.form.querySelectorAll("[type=file]")) input.addEventListener("change", read);
  remove.addEventListener("click", () => {
    field.value = "";
    describe();
  });
  describe();
}
