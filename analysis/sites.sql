-- Every block of the trace by the source line that allocated it, with what was never freed.
SELECT b.timeline, sum(b.size_bytes) AS bytes, count(*) AS blocks,
       max(b.size_bytes) AS largest_bytes,
       sum(b.size_bytes * (l.died_ns IS NULL)) AS unfreed_bytes, n.text AS site
FROM lives l JOIN blocks b ON b.timeline = l.timeline AND b.id = l.block
     LEFT JOIN names n ON n.timeline = b.timeline AND n.id = b.site
GROUP BY b.timeline, b.site
ORDER BY b.timeline, bytes DESC;
