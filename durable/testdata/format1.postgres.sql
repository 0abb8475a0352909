
CREATE SCHEMA fixture_schema;

CREATE TYPE fixture_schema.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);

CREATE FUNCTION fixture_schema.river_job_state_in_bitmask(bitmask bit, state fixture_schema.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;

CREATE TABLE fixture_schema.poolhouse_firing (
    schedule text NOT NULL,
    due_ns bigint NOT NULL,
    skipped boolean NOT NULL
);

CREATE TABLE fixture_schema.poolhouse_format (
    version integer NOT NULL
);

CREATE TABLE fixture_schema.poolhouse_replica (
    id text NOT NULL,
    seen_ms bigint NOT NULL,
    handles text NOT NULL
);

CREATE TABLE fixture_schema.poolhouse_schedule (
    name text NOT NULL,
    first_seen_ns bigint NOT NULL,
    last_success_ns bigint
);

CREATE TABLE fixture_schema.river_job (
    id bigint NOT NULL,
    state fixture_schema.river_job_state DEFAULT 'available'::fixture_schema.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::fixture_schema.river_job_state, 'completed'::fixture_schema.river_job_state, 'discarded'::fixture_schema.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::fixture_schema.river_job_state, 'completed'::fixture_schema.river_job_state, 'discarded'::fixture_schema.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
);

CREATE SEQUENCE fixture_schema.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE fixture_schema.river_job_id_seq OWNED BY fixture_schema.river_job.id;

CREATE UNLOGGED TABLE fixture_schema.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);

CREATE TABLE fixture_schema.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);

CREATE TABLE fixture_schema.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);

CREATE SEQUENCE fixture_schema.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE fixture_schema.river_notification_id_seq OWNED BY fixture_schema.river_notification.id;

CREATE TABLE fixture_schema.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);

ALTER TABLE ONLY fixture_schema.river_job ALTER COLUMN id SET DEFAULT nextval('fixture_schema.river_job_id_seq'::regclass);

ALTER TABLE ONLY fixture_schema.river_notification ALTER COLUMN id SET DEFAULT nextval('fixture_schema.river_notification_id_seq'::regclass);

INSERT INTO fixture_schema.poolhouse_firing VALUES ('digest', 1767337200000000000, false);

INSERT INTO fixture_schema.poolhouse_format VALUES (1);

INSERT INTO fixture_schema.poolhouse_replica VALUES ('host-1-DEAD', 1767337200000, '[{"queue":"sendMail","kind":"task:note"}]');

INSERT INTO fixture_schema.river_job VALUES (2, 'running', 1, 32767, '2026-01-02 07:23:42.18129+00', '2026-01-02 07:23:42.161458+00', NULL, '2026-01-02 07:23:42.161458+00', 1, '{"v": 1, "args": "\"crashed\"", "name": "note", "pool": "sendMail"}', '{host-1-DEAD#1}', NULL, 'task:note', '{}', 'sendMail', '{}', NULL, NULL);
INSERT INTO fixture_schema.river_job VALUES (1, 'retryable', 1, 32767, '2026-01-02 07:23:42.18129+00', '2026-01-02 07:23:42.14669+00', NULL, '2026-01-02 07:23:53.191702+00', 1, '{"v": 1, "args": "\"retried\"", "name": "note", "pool": "sendMail"}', '{host-1-DEAD#1}', '{"{\"at\": \"2026-01-02T07:23:42.189556658Z\", \"error\": \"mailbox full\", \"trace\": \"\", \"attempt\": 1}"}', 'task:note', '{}', 'sendMail', '{}', NULL, NULL);
INSERT INTO fixture_schema.river_job VALUES (3, 'available', 0, 32767, NULL, '2026-01-02 07:23:42.201502+00', NULL, '2026-01-02 07:23:42.201502+00', 1, '{"v": 1, "args": "\"plain \\u0000 é\"", "name": "note", "pool": "sendMail", "trace": {"traceparent": "00-01000000000000000000000000000000-0200000000000000-01"}}', NULL, NULL, 'task:note', '{}', 'sendMail', '{}', NULL, NULL);
INSERT INTO fixture_schema.river_job VALUES (4, 'available', 0, 32767, NULL, '2026-01-02 07:23:42.211401+00', NULL, '2026-01-02 07:23:42.211401+00', 1, '{"v": 1, "args": "\"unique\"", "name": "note", "pool": "sendMail"}', NULL, NULL, 'task:note', '{}', 'sendMail', '{}', '\x6f8dbe0f03f6939fa16d6164661b0b7d11ad4e2b43686f340b3f88896e6b0dd1', B'11110001');
INSERT INTO fixture_schema.river_job VALUES (5, 'scheduled', 0, 32767, NULL, '2026-01-02 07:23:42.21929+00', NULL, '2026-01-02 07:23:53.220274+00', 1, '{"v": 1, "args": "\"delayed\"", "name": "note", "pool": "sendMail"}', NULL, NULL, 'task:note', '{}', 'sendMail', '{}', NULL, NULL);
INSERT INTO fixture_schema.river_job VALUES (6, 'available', 0, 32767, NULL, '2026-01-02 07:23:42.223984+00', NULL, '2026-01-02 07:23:42.223984+00', 1, '{"v": 1, "args": "\"long name\"", "name": "longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglong", "pool": "sendMail"}', NULL, NULL, 'task:longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglong~55b71ce20dd2274a017836b8539682c06b55d68e', '{}', 'sendMail', '{}', NULL, NULL);
INSERT INTO fixture_schema.river_job VALUES (7, 'available', 0, 32767, NULL, '2026-01-02 07:23:42.231963+00', NULL, '2026-01-02 07:23:42.231963+00', 1, '{"v": 1, "args": "\"2026-01-02T07:00:00Z\"", "name": "digest", "pool": "sendMail"}', NULL, NULL, 'schedule:digest', '{}', 'sendMail', '{}', '\x74d29bc791418d92f012169ff3a44d89bef70606ed7db9ba1b1843b76274b955', B'11110001');

INSERT INTO fixture_schema.river_migration VALUES ('main', 1, '2026-01-02 07:23:41.665036+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 2, '2026-01-02 07:23:41.693718+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 3, '2026-01-02 07:23:41.770467+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 4, '2026-01-02 07:23:41.781534+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 5, '2026-01-02 07:23:41.81006+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 6, '2026-01-02 07:23:41.929764+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 7, '2026-01-02 07:23:41.956718+00');
INSERT INTO fixture_schema.river_migration VALUES ('main', 8, '2026-01-02 07:23:42.025675+00');

SELECT pg_catalog.setval('fixture_schema.river_job_id_seq', 7, true);

SELECT pg_catalog.setval('fixture_schema.river_notification_id_seq', 1, false);

ALTER TABLE ONLY fixture_schema.poolhouse_firing
    ADD CONSTRAINT poolhouse_firing_pkey PRIMARY KEY (schedule, due_ns);

ALTER TABLE ONLY fixture_schema.poolhouse_format
    ADD CONSTRAINT poolhouse_format_pkey PRIMARY KEY (version);

ALTER TABLE ONLY fixture_schema.poolhouse_replica
    ADD CONSTRAINT poolhouse_replica_pkey PRIMARY KEY (id);

ALTER TABLE ONLY fixture_schema.poolhouse_schedule
    ADD CONSTRAINT poolhouse_schedule_pkey PRIMARY KEY (name);

ALTER TABLE ONLY fixture_schema.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);

ALTER TABLE ONLY fixture_schema.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);

ALTER TABLE ONLY fixture_schema.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);

ALTER TABLE ONLY fixture_schema.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);

ALTER TABLE ONLY fixture_schema.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);

CREATE INDEX river_job_args_index ON fixture_schema.river_job USING gin (args);

CREATE INDEX river_job_kind ON fixture_schema.river_job USING btree (kind);

CREATE INDEX river_job_metadata_index ON fixture_schema.river_job USING gin (metadata);

CREATE INDEX river_job_prioritized_fetching_index ON fixture_schema.river_job USING btree (state, queue, priority, scheduled_at, id);

CREATE INDEX river_job_state_and_finalized_at_index ON fixture_schema.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);

CREATE UNIQUE INDEX river_job_unique_idx ON fixture_schema.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND fixture_schema.river_job_state_in_bitmask(unique_states, state));

CREATE INDEX river_notification_created_at_idx ON fixture_schema.river_notification USING btree (created_at);

CREATE INDEX river_notification_topic_id_idx ON fixture_schema.river_notification USING btree (topic, id);

