// Reads server-sent events from a fetch. EventSource cannot send an Authorization
// header, and a token in the address would end up in a proxy's log.

/** Calls onEvent(type, data) for each event, until the stream ends. The daemon ends lines with LF. */
export async function readEvents(response, onEvent) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  let type = '';
  let data = [];
  for (;;) {
    const { value: chunk, done } = await reader.read();
    if (done) return;
    const lines = chunk.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith('data:')) data.push(line.slice(5));
      else if (line.startsWith('event:')) type = line.slice(6).trim();
      else if (line === '') {
        if (data.length > 0) onEvent(type, data.join('\n'));
        type = '';
        data = [];
      }
    }
  }
}
