// Reads the pages' routes from the server's source, so that a test can fail for one that it has left out.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const SOURCE = "crates/haul-server/src/web/pages/mod.rs";

/** The routes that take a method, which is "get" or "post", such as `/jobs/{id}`. */
export function routesFor(method) {
  const definitions = readFileSync(SOURCE, "utf8").split(".route(").slice(1);
  const taking = definitions.filter((definition) => new RegExp(`\\b${method}\\(`).test(definition));
  return taking.map((definition) => definition.match(/"([^"]+)"/)[1]).sort();
}

export function assertIsAt(url, route) {
  assert.match(new URL(url).pathname, new RegExp(`^${route.replaceAll(/\{\w+\}/g, "[^/]+")}$`));
}
