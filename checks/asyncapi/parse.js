// Gives each file to the official AsyncAPI parser, and fails if that finds an error.
import { readFile } from "node:fs/promises";

import { DiagnosticSeverity, Parser } from "@asyncapi/parser";

/**
 * It must answer: after an exception the parser would go on to its own resolver.
 * @param {unknown} uri
 */
function refuse(uri) {
  console.error(`an export must refer to nothing outside itself, such as ${uri}`);
  process.exitCode = 1;
  return "{}";
}

// These come before the parser's own, so no host or file that a document names is reached.
const resolvers = ["http", "https", "file"].map((schema) => ({ schema, order: 1, canRead: true, read: refuse }));
const parser = new Parser({ __unstable: { resolver: { resolvers: /** @type {any} */ (resolvers) } } });

for (const file of process.argv.slice(2)) {
  const { document, diagnostics } = await parser.parse(await readFile(file, "utf8"));
  const errors = diagnostics.filter((it) => it.severity === DiagnosticSeverity.Error);
  for (const error of errors) {
    console.error(`${file}: /${error.path.join("/")}: ${error.message}`);
  }
  if (errors.length > 0 || !document) {
    console.error(`${file}: the parser refuses it`);
    process.exitCode = 1;
  }
}
