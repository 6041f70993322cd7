// The server groups by day and formats times in the browser's time zone.

const cookie = `htmlgraph_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
const wasSet = document.cookie.split("; ").includes(cookie);
// biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is unavailable over plain HTTP
document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;

export const timeZoneChanged = !wasSet && document.cookie.split("; ").includes(cookie);
