-- Everything here can be made again from Kafka. A change to this file empties old caches.

CREATE TABLE topics (name TEXT PRIMARY KEY, id TEXT, read_at REAL);
CREATE TABLE positions (topic TEXT, partition INTEGER, offset INTEGER, PRIMARY KEY (topic, partition));

-- The last record under each key of the three compacted topics. A null value was deleted.
CREATE TABLE records (kind TEXT, key TEXT, partition INTEGER, timestamp_ms INTEGER, value BLOB);
CREATE UNIQUE INDEX records_by_key ON records (kind, key);
CREATE INDEX decisions ON records (kind) WHERE kind = 'decision' AND value IS NOT NULL;

-- The rest is worked out from the records.
CREATE TABLE reports (
    id TEXT UNIQUE, accession TEXT, patient_id TEXT, facility TEXT, exam TEXT, title TEXT,
    time TEXT, status TEXT, embolism TEXT,
    family TEXT, folded_accession TEXT, folded_patient_id TEXT, day TEXT,
    flagged INTEGER, reviewed INTEGER, overruled INTEGER
);
CREATE INDEX reports_by_accession ON reports (folded_accession, day);
CREATE INDEX reports_by_patient ON reports (folded_patient_id, day);

CREATE TABLE waiting (
    rank INTEGER, age INTEGER, report_id TEXT, start INTEGER,
    facility TEXT, exam TEXT, excerpt TEXT, sections TEXT
);
CREATE INDEX waiting_in_order ON waiting (rank, age, report_id, start, facility, exam);
CREATE INDEX waiting_by_report ON waiting (report_id);

-- Running totals, so that no page has to count a million rows.
CREATE TABLE days (
    day TEXT, facility TEXT, exam TEXT, embolism TEXT,
    reports INTEGER, flagged INTEGER, reviewed INTEGER, overruled INTEGER,
    PRIMARY KEY (day, facility, exam, embolism)
) WITHOUT ROWID;
CREATE TABLE kinds (facility TEXT, exam TEXT, reports INTEGER, PRIMARY KEY (facility, exam)) WITHOUT ROWID;
CREATE TABLE backlog (
    facility TEXT, exam TEXT, rank INTEGER, tasks INTEGER, PRIMARY KEY (facility, exam, rank)
) WITHOUT ROWID;

CREATE TRIGGER report_added AFTER INSERT ON reports BEGIN
    INSERT INTO days
    VALUES (new.day, new.facility, new.exam, new.embolism, 1, new.flagged, new.reviewed, new.overruled)
    ON CONFLICT DO UPDATE SET reports = reports + 1, flagged = flagged + new.flagged,
        reviewed = reviewed + new.reviewed, overruled = overruled + new.overruled;
    INSERT INTO kinds VALUES (new.facility, new.exam, 1) ON CONFLICT DO UPDATE SET reports = reports + 1;
END;
CREATE TRIGGER report_removed AFTER DELETE ON reports BEGIN
    UPDATE days SET reports = reports - 1, flagged = flagged - old.flagged,
        reviewed = reviewed - old.reviewed, overruled = overruled - old.overruled
    WHERE (day, facility, exam, embolism) = (old.day, old.facility, old.exam, old.embolism);
    UPDATE kinds SET reports = reports - 1 WHERE (facility, exam) = (old.facility, old.exam);
END;
CREATE TRIGGER task_added AFTER INSERT ON waiting BEGIN
    INSERT INTO backlog VALUES (new.facility, new.exam, new.rank, 1)
    ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;
CREATE TRIGGER task_removed AFTER DELETE ON waiting BEGIN
    UPDATE backlog SET tasks = tasks - 1 WHERE (facility, exam, rank) = (old.facility, old.exam, old.rank);
END;
