// Starts `haul serve` with a stand-in for Open Library and for a site of files, all on loopback.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const HAUL = process.env.HAUL ?? "target/debug/haul";

// Books that are out of copyright, under made-up ISBNs.
const CLASSICS = `Middlemarch/George Eliot;Moby-Dick/Herman Melville;Persuasion/Jane Austen;Dubliners/James Joyce;
  The Time Machine/H. G. Wells;Anna Karenina/Leo Tolstoy;Frankenstein/Mary Shelley;Walden/Henry David Thoreau;
  Les Misérables/Victor Hugo;The Age of Innocence/Edith Wharton;Kokoro/Natsume Sōseki;Bleak House/Charles Dickens;
  Mrs Dalloway/Virginia Woolf;Don Quixote/Miguel de Cervantes;My Ántonia/Willa Cather;The Trial/Franz Kafka;
  Jane Eyre/Charlotte Brontë;The Moonstone/Wilkie Collins;Gitanjali/Rabindranath Tagore`
  .split(";")
  .map((book) => book.trim().split("/"));
const PICTURE = Buffer.from("47494638396102000200800000204060ffffff2c00000000020002000002028451003b", "hex");

export const MARKUP = `<img src=x onerror="document.title='run'">`;

export function isbn(number) {
  const first = String(978310000001 + number);
  const sum = [...first].reduce((sum, digit, at) => sum + digit * (at % 2 ? 3 : 1), 0);
  return first + ((10 - (sum % 10)) % 10);
}

/** The book with this number is unknown, the next has markup for a title and a cover, and all others are plain. */
export const UNKNOWN = 9000;

/** A search for one of the classics finds that book and a guide to it. */
function found(query) {
  const at = CLASSICS.findIndex(([title]) => title === query.get("title"));
  if (at < 0) return [];
  const [title, author] = CLASSICS[at];
  const number = CLASSICS.findIndex((_, number) => Math.floor(isbn(number) / 10) % CLASSICS.length === at);
  return [
    { title, author_name: [author], first_publish_year: 1900, isbn: [isbn(number)] },
    { title: `A Guide to ${title}`, author_name: ["A. Scholar"], first_publish_year: 2005, isbn: [isbn(8000 + at)] },
  ];
}

function answer(request, reply, state) {
  const url = new URL(request.url, `http://${request.headers.host}`);
  if (url.pathname === "/cover") return reply.end(PICTURE);
  if (url.pathname.startsWith("/silent/")) return;
  if (url.pathname.startsWith("/files/")) return reply.end(`<script>document.title="run"</script>${url.pathname}`);
  if (url.pathname === "/search.json") return reply.end(JSON.stringify({ docs: found(url.searchParams) }));
  if (url.pathname !== "/api/books.json") return reply.writeHead(404).end();
  if (state.isBusy) return reply.writeHead(503).end();
  const keys = url.searchParams.get("bibkeys").split(",");
  const book = (key) => {
    const [title, name] = CLASSICS[Math.floor(key / 10) % CLASSICS.length];
    const odd = key === isbn(UNKNOWN + 1) && { title: MARKUP, cover: { medium: `${url.origin}/cover` } };
    return [key, { title, authors: [{ name }], number_of_pages: 320, ...odd }];
  };
  reply.end(JSON.stringify(Object.fromEntries(keys.filter((key) => key !== isbn(UNKNOWN)).map(book))));
}

export async function startSite() {
  const state = { isBusy: false };
  const origin = createServer((request, reply) => answer(request, reply, state)).listen(0, "127.0.0.1");
  await once(origin, "listening");
  const originUrl = `http://127.0.0.1:${origin.address().port}`;
  const data = mkdtempSync(join(tmpdir(), "haul-test-"));
  const flags = ["--open-library", originUrl, "--contact", "ops@example.org", "--allow-network", "127.0.0.1"];
  const serve = (address) =>
    spawn(HAUL, ["serve", "--data", data, "--listen", address, ...flags], {
      env: {},
      stdio: ["ignore", "ignore", "pipe"],
    });
  let haul = serve("127.0.0.1:0");
  let link;
  for await (const line of createInterface(haul.stderr)) {
    if ((link = line.match(/http\S+welcome\S+/)?.[0])) break;
  }
  haul.stderr.resume();

  /** Stops the server while `work` runs, and then starts it again at the same address. */
  async function whileDown(work) {
    haul.kill();
    await once(haul, "exit");
    try {
      await work();
    } finally {
      haul = serve(new URL(link).host);
      await once(haul.stderr, "data");
    }
  }

  /** Freezes the server while `work` runs, so that its connections stay open and silent. */
  async function whileHung(work) {
    haul.kill("SIGSTOP");
    try {
      await work();
    } finally {
      haul.kill("SIGCONT");
    }
  }

  async function stop() {
    haul.kill();
    await once(haul, "exit");
    origin.close().closeAllConnections();
    rmSync(data, { recursive: true });
  }

  /** Runs a command such as `haul user` on the server's data, and returns what it prints. */
  const run = async (...words) => (await promisify(execFile)(HAUL, [...words, "--data", data], { env: {} })).stdout;
  return { link, url: new URL(link).origin, originUrl, state, haul: run, whileDown, whileHung, stop };
}
