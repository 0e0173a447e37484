// The calls that the pages make, as the Go files beside this one answer them.

interface Calls {
  "sign-in": [{ user: string; password: string } | { invitation: string } | { grant: { code: string; verifier: string; redirect: string } }, string];
  issuer: [null, { offered: boolean }];
  "begin-sign-in": [{ redirect: string }, { page: string; state: string; verifier: string }];
  "sign-out": [null, never];
  session: [null, Session];
  overview: [null, Overview];
  topics: [Query & { path: string[] }, Page<TopicRow>];
  topic: [string, TopicDetail];
  queues: [ObjectsQuery, Page<QueueRow>];
  subscriptions: [ObjectsQuery, Page<SubscriptionRow>];
  browse: [{ queue: string; selector: string; offset: number }, { messages: Message[]; size: number; more: boolean }];
  "dead-letters": [string, { queue: string; causes: Cause[]; more: number }];
  replay: [{ queue: string; reason?: number; destination?: string; subscription?: string }, Replay];
  publish: [SendRequest, { message_id: string; unheard: boolean }];
  explain: [SendRequest, Explanation];
  subscribe: [{ topic: string; selector: string }, { messages?: Message[]; count: number }];
  traces: [null, TraceRow[]];
  trace: [string, { trace_id: string; spans: Span[] }];
  watch: [{ topic: string; queue: string }, object];
  network: [null, { brokers: Broker[]; links: Link[] }];
  doctor: [null, Finding];
  plugins: [null, PluginStatus];
  "restart-plugin": [string, PluginStatus];
  group: [null, GroupMember];
  mqsc: [string, Outcome];
  complete: [string, { word: string; choices?: string[] }];
}

/** What a page is opened with. The signal aborts when the page is left. */
interface Visit {
  params: URLSearchParams;
  signal: AbortSignal;
  session: Session;
}

interface Session {
  broker: string;
  user: string;
  own_account: boolean;
  admin: boolean;
  sees_broker: boolean;
  controls: boolean;
}

type Counter = "sent" | "sent_bytes" | "delivered" | "refused" | "skipped" | "dead_lettered" | "expired";
type Sample = Record<Counter | "time" | "memory_bytes", number>;

interface Overview extends Record<"connections" | "subscriptions" | "topics" | "retained", number> {
  started: string;
  store_full: boolean;
  dead_letters: number | null;
  samples?: Sample[];
}

interface Query {
  filter?: string;
  offset?: number;
}

interface ObjectsQuery extends Query {
  deepest?: boolean;
  system?: boolean;
}

interface Page<Row> extends Record<"offset" | "size" | "total", number> {
  rows: Row[];
}

interface TopicRow extends Record<"children" | "publishers" | "subscribers" | "retained_below" | "most_counted", number> {
  level: string;
  hidden: boolean;
  object: string;
  value?: Content;
}

interface TopicAttribute {
  name: string;
  value: string;
  from: string;
  hidden?: boolean;
}

interface TopicDetail {
  object: string;
  publishers: number;
  attributes: TopicAttribute[];
  subscribers: Page<SubscriptionRow>;
  retained?: Message;
  withheld?: string;
}

type Backlog = Record<"depth" | "max_depth" | "oldest_seconds" | "consumers", number>;

interface QueueRow extends Backlog {
  name: string;
  type: string;
  target?: string;
  unsettled: number;
  last_put?: string;
  put_disabled: boolean;
  get_disabled: boolean;
}

interface SubscriptionRow extends Backlog, Record<"delivered" | "filtered" | "skipped" | "dead_lettered", number> {
  name: string;
  id: string;
  topic: string;
  selector: string;
  queue: string;
  durable: boolean;
  paused: boolean;
  managed: boolean;
}

interface Content {
  text: string;
  binary: boolean;
  bytes: number;
  cut: boolean;
}

interface Field {
  name: string;
  value: string;
  type?: string;
}

interface Message {
  topic: string;
  time: string;
  body: Content;
  persistent: boolean;
  retained: boolean;
  dead_letter?: string;
  headers: Field[];
  properties: Field[];
}

interface Cause extends Record<"reason_name" | "meaning" | "queue" | "oldest" | "newest", string> {
  reason: number;
  subscription?: string;
  count: number;
}

interface Replay {
  queue: string;
  count: number;
  refusal?: string;
}

/** Bytes are in base64. */
interface SendRequest {
  topic: string;
  properties: { name: string; type: string; value: string }[];
  send: { queue: string; explicitPersistence: boolean; message: { body: string; persistent: boolean; retain: boolean } };
}

interface Considered extends Partial<Record<"selector" | "queue" | "detail" | "waits", string>> {
  name: string;
  id: string;
  topic: string;
  verdict: string;
  managed: boolean;
}

interface Explanation {
  accepted: boolean;
  outcome: string[];
  verdicts: Record<string, number>;
  subscriptions: Considered[];
  near_misses: Considered[];
  attributes: TopicAttribute[];
  partial: boolean;
}

interface TraceRow {
  id: string;
  name: string;
  start: string;
  duration_ns: number;
  spans: number;
  failed: boolean;
}

interface Span {
  name: string;
  start: string;
  duration_ns: number;
  error?: string;
  attributes?: Record<string, unknown>;
  events?: { name: string; attributes?: Record<string, unknown> }[];
  children?: Span[];
}

interface Broker extends Record<"answered" | "repository" | "topic_host", boolean> {
  name: string;
  problem?: string;
  parent?: string;
  clusters?: string[];
}

interface Link extends Record<"channel" | "type" | "from" | "to" | "queue", string> {
  state: "INACTIVE" | "BINDING" | "RUNNING" | "RETRYING" | "STOPPED";
  backlog: number;
  messages: number;
  last_message?: string;
  problem?: string;
}

interface Finding extends Record<"check" | "subject" | "problem" | "remedy", string> {
  severity: "critical" | "warning" | "note";
  command?: string;
  more?: number;
}

interface PluginStatus extends Record<"kind" | "name" | "mode" | "state", string> {
  pid: number;
  restarts: number;
  last_error?: string;
}

interface GroupMember extends Record<"owner" | "voter" | "reachable" | "full", boolean> {
  address: string;
  lag: number;
}

interface Outcome {
  command: string;
  ok: boolean;
  id: string;
  message: string;
  warnings?: string[];
  objects?: Field[][];
  cut: boolean;
}
