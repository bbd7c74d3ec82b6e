-- What is live at the peak load, by the source line that allocated it.
WITH running AS (
    SELECT e.timeline, e.id,
           sum(b.size_bytes * (1 - 2 * e.kind)) OVER (PARTITION BY e.timeline ORDER BY e.id) AS bytes
    FROM events e JOIN blocks b ON b.timeline = e.timeline AND b.id = e.subject
    WHERE e.kind <= 1
), peak AS (
    SELECT timeline, min(id) AS id
    FROM running JOIN (SELECT timeline, max(bytes) AS bytes FROM running GROUP BY timeline)
         USING (timeline, bytes)
    GROUP BY timeline
), live AS (
    SELECT e.timeline, e.subject AS id, min(e.time_ns) AS born_ns
    FROM events e JOIN peak p ON p.timeline = e.timeline AND e.id <= p.id
    WHERE e.kind <= 1
    GROUP BY e.timeline, e.subject HAVING max(e.kind) = 0
)
SELECT b.timeline, sum(b.size_bytes) AS bytes, count(*) AS blocks, n.text AS site
FROM live JOIN blocks b USING (timeline, id)
     LEFT JOIN names n ON n.timeline = b.timeline AND n.id = b.site
GROUP BY b.timeline, b.site
ORDER BY b.timeline, bytes DESC;
