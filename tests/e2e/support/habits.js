// What a model is shown of a tool's result, by the habits of the clients that people use.
// scripts/clients runs the clients themselves.
//
//   for (const [client, show] of Object.entries(HABITS)) show(result, tool) → text
//
// `tool` is as tools/list gave it. A result that the client would refuse throws.
import assert from 'node:assert/strict';
import Ajv from 'ajv/dist/2020.js';
import { parseOr } from './wire.js';

function validate(result, tool) {
  if (!tool?.outputSchema) return;
  const { structuredContent, isError } = result;
  assert.ok(structuredContent !== undefined || isError, 'a typed tool gave no structuredContent');
  if (structuredContent === undefined) return;
  const ajv = new Ajv({ strict: false, validateSchema: false });
  assert.ok(ajv.validate(tool.outputSchema, structuredContent), ajv.errorsText());
}

const textOf = (result) => result.content.flatMap((block) => block.text ?? []).join('\n');

const structuredOrText = (result) =>
  result.structuredContent === undefined ? textOf(result) : JSON.stringify(result.structuredContent);

const withoutMiddle = (text, head, tail) =>
  text.length <= head + tail ? text : `${text.slice(0, head)}…${text.slice(-tail)}`;

export const HABITS = {
  'Claude Code'(result, tool) {
    validate(result, tool);
    const text = result.isError ? textOf(result) : structuredOrText(result);
    return text.length > 50_000 ? text.slice(0, 2000) : text;
  },
  Codex: (result) => withoutMiddle(structuredOrText(result), 6000, 6000),
  'Gemini CLI'(result, tool) {
    const structuredContent = result.structuredContent ?? parseOr(result.content[0]?.text);
    validate({ ...result, structuredContent }, tool);
    return withoutMiddle(textOf(result), 8000, 32_000);
  },
};
