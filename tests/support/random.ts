/** A seeded source of whole numbers below a limit. */
export function randomFrom(seed) {
  let state = seed;
  return (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
}
