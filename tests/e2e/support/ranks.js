// ranksFile(ranks) → the text of OpenAI's file for a vocabulary, from js-tiktoken's packed form.
export function ranksFile({ bpe_ranks: packed }) {
  const lines = packed
    .split('\n')
    .filter(Boolean)
    .flatMap((line) => {
      const [, first, ...tokens] = line.split(' ');
      return tokens.map((token, i) => `${token} ${Number(first) + i}\n`);
    });
  return lines.join('');
}
