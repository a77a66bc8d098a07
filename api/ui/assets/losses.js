// The counters in /metrics that stand for something lost.

/** Tone and meaning. What storage lost is bad, and what only live clients missed is not. */
const LOSSES = {
  mqtt_buffer_dropped: ['bad', 'Messages dropped by the full buffer'],
  spillway_wal_lost_messages: ['bad', 'Messages lost to damage in the log'],
  spillway_wal_damaged_bytes: ['bad', 'Damaged bytes in the log'],
  spillway_broker_sessions_lost: ['bad', 'Times that the broker forgot the session, with its queue'],
  spillway_broker_abandoned: ['bad', 'Messages left behind that the broker will not send again'],
  spillway_broker_oversize: ['bad', 'Messages over max-message-bytes'],
  spillway_documents_expired_on_arrival: ['bad', 'Documents already past expire-after-seconds when stored'],
  spillway_last_stop_unclean: ['warn', 'Unclean stop before this run'],
  spillway_broker_malformed: ['warn', 'Messages with malformed MQTT 5 properties'],
  spillway_dead_letters: ['warn', 'Messages that became dead letters'],
  spillway_dead_letters_filed: ['warn', 'Dead letters that went to dead-letters.jsonl'],
  mqtt_router_messages_dropped: ['idle', 'Live messages over the rate limit'],
  mqtt_sse_dropped: ['idle', 'Live events that slow SSE clients missed'],
  spillway_listener_dropped: ['idle', 'Live messages that slow Go listeners missed'],
  spillway_listener_panics: ['idle', 'Live messages on which a Go listener panicked'],
  spillway_cache_evicted: ['idle', 'Last values pushed out of the full cache'],
  mqtt_throttle_dropped: ['idle', 'Live events held back by a throttle stage'],
  spillway_pipeline_skipped: ['idle', 'Live payloads that a pipeline could not read'],
  spillway_pipeline_windows_evicted: ['idle', 'Pipeline windows discarded for lack of memory'],
};

/** Reads Prometheus text into a map from name to value. Samples that differ in labels are added up. */
export function parseMetrics(text) {
  const metrics = new Map();
  for (const [, name, value] of text.matchAll(/^(\w+?)(?:_total)?(?:\{.*\})? (\S+)$/gm)) {
    metrics.set(name, (metrics.get(name) ?? 0) + Number(value));
  }
  return metrics;
}

/** Returns those that are not zero, the gravest first. */
export function losses(metrics) {
  return Object.entries(LOSSES)
    .map(([name, [tone, meaning]]) => ({ name, tone, meaning, count: metrics.get(name) }))
    .filter((loss) => loss.count > 0);
}
