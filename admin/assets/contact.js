// Asking the service for its status, and saying in words why that failed. What a
// proxy sends instead is never shown: it is usually a page of HTML.

const PATIENCE = 10; // seconds

// LostContact is an error whose message is written for the reader of the page.
class LostContact extends Error {}

const SIGN_IN = "Reload this page if you need to sign in again.";

function explainStatus(code) {
  if (code === 401 || code === 403) return `Access was refused (HTTP ${code}). ${SIGN_IN}`;
  if (code === 404) return "Nothing is served at this address (HTTP 404).";
  if (code === 502) return "A proxy answered, but could not reach the service (HTTP 502).";
  if (code === 503) return "The service is unavailable (HTTP 503). It may be restarting.";
  if (code === 504) return "A proxy gave up waiting for the service (HTTP 504).";
  return `The answer was an error (HTTP ${code}).`;
}

function statusAddress(detailedPools) {
  // Without a final slash, "api" would be a path outside the handler.
  const path = location.pathname.endsWith("/") ? location.pathname + "api" : location.pathname;
  // The page's own parameters are kept, since a proxy may need a token from them.
  const query = [location.search.slice(1), ...["", ...detailedPools].map(name => "details=" + encodeURIComponent(name))];
  // Starting from the origin drops a password in the page's address, which fetch would refuse.
  return `${location.origin}${path}?${query.filter(Boolean).join("&")}`;
}

async function fetchStatus(detailedPools) {
  const signal = AbortSignal.timeout(PATIENCE * 1000);
  const failWith = message => () => {
    throw new LostContact(signal.aborted ? `There was no answer in ${PATIENCE} seconds.` : message);
  };
  const ask = redirect => fetch(statusAddress(detailedPools), {headers: {Accept: "application/json"}, signal, redirect});

  // A redirect to another site fails just as a dead server does, so redirects are followed in a second step.
  let response = await ask("manual").catch(failWith("It cannot be reached."));
  if (response.type === "opaqueredirect") response = await ask("follow").catch(failWith(`The request was sent on to another site. ${SIGN_IN}`));
  if (!response.ok) throw new LostContact(explainStatus(response.status));

  const notOurs = failWith(`Something else answered in its place. ${SIGN_IN}`);
  const status = await response.json().catch(notOurs);
  return Array.isArray(status?.pools) ? status : notOurs();
}

