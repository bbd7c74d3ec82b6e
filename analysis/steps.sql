-- Each marked step's peak, its load at its end, and the growth since the step before. The first
-- step holds any set-up. Steps that are known only because they repeat are not stored.
WITH running AS (
    SELECT e.timeline, e.kind, e.time_ns,
           1 + sum(e.kind = 6) OVER so_far - (e.kind = 6) AS step,
           sum(coalesce(b.size_bytes, 0) * (1 - 2 * e.kind)) OVER so_far AS bytes
    FROM events e
         LEFT JOIN blocks b ON e.kind <= 1 AND b.timeline = e.timeline AND b.id = e.subject
    WHERE e.kind IN (0, 1, 6)
    WINDOW so_far AS (PARTITION BY e.timeline ORDER BY e.id)
), ended AS (
    SELECT timeline, step, max(time_ns) AS end_ns, max(bytes) AS peak_bytes,
           max(CASE kind WHEN 6 THEN bytes END) AS end_bytes
    FROM running GROUP BY timeline, step HAVING max(kind) = 6
)
SELECT timeline, step, end_ns, max(peak_bytes, lag(end_bytes, 1, 0) OVER earlier) AS peak_bytes,
       end_bytes, end_bytes - lag(end_bytes) OVER earlier AS growth_bytes
FROM ended
WINDOW earlier AS (PARTITION BY timeline ORDER BY step)
ORDER BY timeline, step;
