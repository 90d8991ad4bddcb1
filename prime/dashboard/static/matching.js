// What a search box matches, as in the server's matching.py.

const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replaceAll("ß", "ss").replaceAll("ς", "σ");

/** Give a test of whether a text holds each word of the query. */
export function matcher(query) {
  const words = folded(query).split(/[\s·"“”„]+/).filter(Boolean);
  return (text) => {
    const plain = folded(text);
    return words.every((word) => plain.includes(word));
  };
}
