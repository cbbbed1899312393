// Brings someone who followed a link to a run back to it once they have signed in, however many tries that takes.

const form = document.forms[0];
// A redirect with no fragment of its own keeps the request's.
form.onsubmit = () => {
  form.action = `/login${location.hash}`;
};
if (location.search === "?wrong") {
  document.getElementById("wrong")?.removeAttribute("hidden");
  history.replaceState(null, "", `/${location.hash}`);
}
form.querySelector("input")?.focus();
