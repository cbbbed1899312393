// The viewer's time zone, in which the server begins and ends each day.

const own = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";

/** An IANA name. A browser that does not know its zone gives an offset or "Etc/Unknown", which the server refuses. */
export const ZONE = /^[A-Z]/i.test(own) && own !== "Etc/Unknown" ? own : "UTC";
