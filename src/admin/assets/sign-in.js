// Brings someone who followed a link to a run back to it once they have signed in.

const form = document.forms[0];
// A redirect with no fragment of its own keeps the request's.
if (location.hash.startsWith("#/")) form.action = `/login${location.hash}`;
form.querySelector("input")?.focus();
