-- Copies by kind. The rate is over those of 1 MiB or more, since latency dominates smaller ones.
SELECT a.timeline, count(*) AS count, sum(size_bytes) AS bytes, sum(end_ns - start_ns) AS total_ns,
       CAST(1e9 * sum(size_bytes) FILTER (WHERE size_bytes >= 1 << 20)
                / sum(end_ns - start_ns) FILTER (WHERE size_bytes >= 1 << 20) AS INTEGER)
           AS bytes_per_s,
       n.text AS name
FROM activities a JOIN names n ON n.timeline = a.timeline AND n.id = a.name
WHERE kind = 'copy'
GROUP BY a.timeline, a.name
ORDER BY a.timeline, bytes DESC;
