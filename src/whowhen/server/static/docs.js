// The API's page, drawn from the server's OpenAPI description.

import { byId, element } from "./dom.js";

const api = await (await fetch("openapi.json")).json();

const resolved = (schema) => (schema?.$ref ? api.components.schemas[schema.$ref.split("/").at(-1)] : schema);

/** A schema in one line, such as `{start: number, speaker: string}` or `"srt" | "vtt"`. */
function typeOf(reference) {
  const schema = resolved(reference);
  if (schema.anyOf)
    return schema.anyOf
      .filter(({ type }) => type !== "null")
      .map(typeOf)
      .join(" | ");
  if (schema.enum || schema.const)
    return (schema.enum ?? [schema.const]).map((value) => `"${value}"`).join(" | ");
  if (schema.items) return `[${typeOf(schema.items)}, …]`;
  if (schema.contentMediaType || schema.format === "binary") return "file";
  if (!schema.properties) return schema.type;
  return `{${Object.entries(schema.properties)
    .map(([name, part]) => `${name}: ${typeOf(part)}`)
    .join(", ")}}`;
}

/** Each row is a term, its meaning, and small print. */
function definitions(heading, rows) {
  const items = rows.flatMap(([term, meaning, detail]) => [
    element("dt", {}, term),
    element("dd", {}, meaning ?? "", element("small", {}, detail)),
  ]);
  return rows.length ? [element("h3", {}, heading), element("dl", {}, ...items)] : [];
}

function fieldRows(form) {
  return Object.entries(form?.properties ?? {}).map(([name, field]) => {
    const hasDefault = field.default !== undefined && field.default !== null && String(field.default);
    const remark = form.required.includes(name)
      ? ", required"
      : hasDefault
        ? `, default ${field.default}`
        : "";
    return [name, field.description, typeOf(field) + remark];
  });
}

function answerRows(responses) {
  const shapeOf = ([kind, { schema }]) => (schema?.$ref ? typeOf(schema) : kind);
  return Object.entries(responses).map(([status, { description, content }]) => {
    // Every refusal has one shape, which the top of the page gives.
    const shapes = status === "200" ? Object.entries(content).map(shapeOf) : [];
    return [status, description, shapes.join(", or ")];
  });
}

function route(path, method, operation) {
  const form = resolved(operation.requestBody?.content["multipart/form-data"].schema);
  const token = (operation.security ?? api.security)?.length && '-H "Authorization: Bearer $WHOWHEN_TOKEN"';
  const command = ["curl --fail", token, form && "-F file=@talk.mp3", new URL(`.${path}`, location).href];
  return element(
    "section",
    {},
    element("h2", {}, `${method.toUpperCase()} ${path}`),
    element("p", {}, operation.description),
    element("pre", {}, command.filter(Boolean).join(" ")),
    ...definitions("Fields of the multipart form", fieldRows(form)),
    ...definitions("Answers", answerRows(operation.responses)),
  );
}

byId("version").textContent = api.info.version;
byId("description").textContent = api.info.description;
for (const [path, operations] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(operations))
    byId("routes").append(route(path, method, operation));
}
