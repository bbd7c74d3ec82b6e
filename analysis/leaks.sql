-- Leaks by source line: blocks that were allocated between the first marked step and the last,
-- and never freed.
WITH numbered AS (
    SELECT timeline, kind, subject,
           1 + sum(kind = 6) OVER (PARTITION BY timeline ORDER BY id) AS step,
           sum(kind = 6) OVER (PARTITION BY timeline) AS last_step
    FROM events WHERE kind IN (0, 1, 6)
), kept AS (
    SELECT timeline, subject AS id, min(step) AS step
    FROM numbered WHERE kind <= 1
    GROUP BY timeline, subject HAVING max(kind) = 0 AND min(step) BETWEEN 2 AND max(last_step) - 1
)
SELECT b.timeline, sum(b.size_bytes) AS bytes, count(*) AS blocks, count(DISTINCT step) AS steps,
       n.text AS site
FROM kept JOIN blocks b USING (timeline, id)
     LEFT JOIN names n ON n.timeline = b.timeline AND n.id = b.site
GROUP BY b.timeline, b.site
ORDER BY b.timeline, bytes DESC;
