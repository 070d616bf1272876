// Which addresses a page may come from.
import ipaddr from "ipaddr.js";

/** @param {string} text */
export function isPublic(text) {
  const address = ipaddr.process(text);
  if (address.kind() === "ipv4") return address.range() === "unicast";
  // A network with no IPv4 reaches it through these.
  if (address.match(ipaddr.parseCIDR("64:ff9b::/96"))) return isPublic(address.toByteArray().slice(12).join("."));
  return address.match(ipaddr.parseCIDR("2000::/3")) && address.range() === "unicast";
}
